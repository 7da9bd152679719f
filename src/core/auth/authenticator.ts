/** The interface of `[auth] module`. SCRAM is built in through it. */

type Eventually<Value> = Value | Promise<Value>;

export interface Login {
  readonly clientId: string;
  readonly user: string | undefined;
  readonly password: Buffer | undefined;
  readonly address: string;
}

/** One step of an MQTT 5 AUTH exchange. */
export interface Step extends Login {
  readonly method: string;
  readonly data: Buffer | undefined;
  /** The same object throughout one exchange, for the authenticator to keep things in. */
  readonly state: Record<string, unknown>;
}

/** True lets the client in under the name that it gave, and `{user}` under that one. Undefined has no opinion. */
export type Verdict = boolean | 'busy' | { user: string; data?: Buffer | string } | undefined;

export type StepResult = Verdict | { challenge: Buffer | string };

export interface Authenticator {
  authenticate?(login: Login): Eventually<Verdict>;
  /** The first step of an exchange: in CONNECT, or when a client authenticates again. */
  onConnect?(step: Step): Eventually<StepResult>;
  /** The client's answer to a challenge. */
  onAuth?(step: Step): Eventually<StepResult>;
}
