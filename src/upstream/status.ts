/** One upstream in `status --json`. Always, `accepted = delivered + pending +` the sum of `dropped`. */
export interface UpstreamStatus {
  name: string;
  /** Stalled: the broker is there, but has stopped acknowledging. */
  state: 'connected' | 'connecting' | 'offline' | 'stalled';
  /** Without any password. */
  url: string;
  protocol?: '5' | '3.1.1';
  /** What is wrong now, and what to do about it. */
  error?: string;
  /** The latest error, even if it has since passed. */
  last_error?: { text: string; age_s: number };

  accepted: number;
  delivered: number;
  pending: number;
  dropped: Record<string, number>;
  in_flight: number;
  /** How many refused messages are kept, and can be retried. */
  set_aside: number;
  /** How long ago the oldest pending message arrived. */
  backlog_age_s: number;
  drain_per_s: number;
  /** Left out unless the backlog is shrinking. */
  drain_eta_s?: number;

  /** The rest count from the upstream's start. These two are of messages from the cloud. */
  received: number;
  rejected: Record<string, number>;
  connects: number;
  bytes_sent: number;
  bytes_received: number;
  bytes_per_month: number;
}
