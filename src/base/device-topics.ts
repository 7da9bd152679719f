/** A device's topics: `dev/<device>/<kind>`, and for some kinds also `dev/<device>/<kind>/<id>`. */

type DeviceTopicKind = 'up' | 'down' | 'status' | 'result' | 'log';

export function deviceTopic(device: string, kind: DeviceTopicKind, id = ''): string {
  return id === '' ? `dev/${device}/${kind}` : `dev/${device}/${kind}/${id}`;
}

/** `id` may have several levels. All three are empty for a topic outside `dev/`. */
export function splitDeviceTopic(topic: string): { device: string; kind: string; id: string } {
  const [, device = '', kind = '', id = ''] = /^dev\/([^/]+)(?:\/([^/]*)(?:\/(.*))?)?$/s.exec(topic) ?? [];
  return { device, kind, id };
}

/**
 * Where the rule or summary `name` publishes for the topic `source`: `dev/<device>/<kind>/<name>`, and then the source's
 * id. Outside `dev/`, the first level stands for the device, and the other levels for the id.
 */
export function derivedTopic(source: string, kind: 'alarm' | 'summary', name: string): string {
  const [first, ...rest] = source.split('/');
  const { device, id } = first === 'dev' ? splitDeviceTopic(source) : { device: first, id: rest.join('/') };
  return `dev/${device}/${kind}/${name}${id === '' ? '' : `/${id}`}`;
}

export function isCommandTopic(topic: string): boolean {
  return /^dev\/[^/]+\/down(\/|$)/.test(topic);
}

/** The device that alone may publish to the topic, if there is one. */
export function ownerOf(topic: string): string | undefined {
  return /^dev\/([^/]+)\/(up(\/|$)|status$|result$)/.exec(topic)?.[1];
}
