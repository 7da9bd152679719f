/** Each step of the way to an upstream. */
import type { UpstreamStatus } from '../../dashboard/status.ts';
import { showCountOf } from '../../dashboard/wording.ts';
import type { UpstreamConfig } from '../../upstream/config.ts';
import { probeUpstream } from '../../upstream/probe.ts';
import { fault, type Finding, ok, warning } from './finding.ts';

const STEPS = { dns: 'DNS', tcp: 'TCP', tls: 'TLS', websocket: 'WebSocket', login: 'login' };

/** `live` is what the running gateway says of it; 'unknown' if a gateway may be running that cannot be asked. */
export async function checkUpstream(
  config: UpstreamConfig,
  gatewayId: string,
  live: UpstreamStatus | 'unknown' | undefined,
): Promise<Finding[]> {
  const subject = `upstream ${config.name}`;
  // A second login under its client id would throw the gateway off.
  const isLoggedIn = typeof live === 'object' && ['connected', 'stalled'].includes(live.state);
  const steps = await probeUpstream(config, gatewayId, { login: !isLoggedIn && live !== 'unknown' });
  const findings = steps.map(
    ({ url, step, ok: hasPassed, detail, fix = 'Check url, and see the log of the broker' }) => {
      const text = `${STEPS[step]}${config.url.length > 1 ? ` for ${url}` : ''}: ${detail}`;
      return hasPassed ? ok(subject, text) : fault(subject, `${text}.`, `${fix}.`);
    },
  );
  if (typeof live !== 'object') return findings;

  const { state, error = state, set_aside } = live;
  if (state === 'connected') {
    findings.push(ok(subject, `login: the gateway is connected to ${live.url}`));
  } else if (state === 'stalled') {
    findings.push(fault(subject, error, "See the broker's log, and whether this client may publish to these topics."));
  } else if (steps.every((step) => step.ok)) {
    const fix = 'It tries again by itself. If you have changed the config, reload it: `sudo systemctl reload ferrule`.';
    findings.push(warning(subject, `the way is open now, but the gateway is not connected: ${error}`, fix));
  }
  if (set_aside > 0) {
    const text = `it refused ${showCountOf(set_aside, 'message')}, now set aside.`;
    findings.push(
      warning(subject, text, '`ferrule upstream refused` lists them, and `ferrule upstream retry` sends them again.'),
    );
  }
  return findings;
}
