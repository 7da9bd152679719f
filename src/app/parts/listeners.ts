import type { Socket } from 'node:net';
import { describeError, errorCode, UserError } from '../../base/errors.ts';
import type { Address } from '../../platform/bind.ts';
import { Admission, isLocal, listen, type Listening, showAddress } from '../../platform/server.ts';
import type { ListenerConfig, Protocol } from '../../protocols/config.ts';
import type { Service } from '../../protocols/listener.ts';
import type { Config } from '../config/schema.ts';
import { type GatewayView, type Part, RunningSet } from '../part.ts';
import type { Services } from '../services.ts';

const DEFAULTS: ListenerConfig[] = [
  { protocol: 'mqtt', bind: [{ host: '127.0.0.1', port: 1883 }] },
  { protocol: 'http', bind: [{ host: '127.0.0.1', port: 8080 }] },
];

const FIXES: Readonly<Record<string, string | undefined>> = {
  EADDRINUSE: ' Stop the program that has it (`ss -ltnp` names it), or change listener.bind.',
  EACCES: ' A port below 1024 needs CAP_NET_BIND_SERVICE; a socket needs a folder that this user can write to.',
};

/** One address of one listener. Certificates are left out, so that new ones restart nothing. */
interface Binding {
  key: string;
  address: Address;
  config: ListenerConfig;
  hasClientCertificates: boolean | undefined;
  allowAnonymous: boolean;
  isDefault: boolean;
}

interface Bound {
  protocol: Protocol;
  listening: Listening | undefined;
  stop(): void;
}

export function listenersPart(services: Services, gateway: GatewayView): Part {
  const { logger } = services;
  const admission = new Admission(services.limits, logger);
  const certificates = new Map<string, ListenerConfig['tls']>();

  async function start({ key, address, config, allowAnonymous, isDefault }: Binding): Promise<Bound> {
    const { protocol } = config;
    const tls = certificates.get(key);
    const serve = gateway.findProtocol(protocol);
    if (serve === undefined) throw new UserError(`this build has no ${protocol} listener`);

    // A protocol's code is loaded for its first client, so a listener that nobody uses costs next to nothing.
    let service: Promise<Service> | undefined;
    const accept = (socket: Socket): void => {
      service ??= serve({ ...services, config: { ...config, tls }, allowAnonymous });
      void service.then((ready) => socket.destroyed || ready.accept(socket));
    };
    const listening = await listen({ address, tls, admission, logger, accept }).catch((error: unknown) => {
      const problem = `cannot listen for ${protocol} on ${showAddress(address)}: ${describeError(error)}.`;
      if (!isDefault) throw new UserError(problem + (FIXES[errorCode(error) ?? ''] ?? ''));
      logger.warn(`${problem} Going on without it; to have one elsewhere, add a [[listener]].`);
      return undefined;
    });
    if (listening !== undefined) logger.info(`${protocol}: listening on ${showAddress(listening.address)}`);
    const stop = (): void => {
      listening?.close();
      void service?.then((ready) => ready.stop());
    };
    return { protocol, listening, stop };
  }

  function bindings({ listener, auth }: Config): Binding[] {
    certificates.clear();
    return (listener ?? DEFAULTS).flatMap(({ tls, ...config }, index) =>
      config.bind.map((address) => {
        const isEphemeral = 'port' in address && address.port === 0;
        const key = `${showAddress(address)}${isEphemeral ? ` ${index}` : ''}`;
        certificates.set(key, tls);
        return {
          key,
          address,
          config: { ...config, bind: [address] },
          hasClientCertificates: tls && tls.ca !== undefined,
          allowAnonymous: config.allow_anonymous ?? (isLocal(address) && auth === undefined),
          isDefault: listener === undefined,
        };
      }),
    );
  }

  const bound = new RunningSet(({ key }: Binding) => key, start);
  return {
    apply: async (config) => {
      await bound.apply(bindings(config));
      for (const [key, tls] of certificates) if (tls !== undefined) bound.get(key)?.listening?.setTls(tls);
    },
    status: () => ({
      listeners: bound
        .items()
        .flatMap(({ protocol, listening }) => (listening ? { protocol, bind: showAddress(listening.address) } : [])),
      connections: { open: admission.open, refused: admission.refused },
    }),
    stop: () => bound.apply([]),
  };
}
