import { splitDeviceTopic } from '../../base/device-topics.ts';
import { seriesName } from '../../base/envelope.ts';
import { BARE, type Message } from '../../base/message.ts';
import { levelProblem } from '../../base/topic.ts';
import { asText, isContainer, isObject, parseJson } from '../../wire/json.ts';
import { isOptional, PLACEHOLDER } from './placeholders.ts';

/** A message does not fit a template. */
export class TemplateError extends Error {}

/** The values of the placeholders for one stored message. Valid only as long as the message is. */
export class Placeholders {
  private data: unknown;

  constructor(
    private readonly id: string,
    private readonly filter: string,
    private readonly message: Message,
    private readonly owner: 'map from' | 'rule on' = 'map from',
  ) {}

  /** The payload for a template, which is a text or a table of them. Throws a `TemplateError`. */
  payload(template: unknown): string {
    return asText(this.fill(template));
  }

  /** The topic for a template. A reading's own text never adds a level or a wildcard. Throws a `TemplateError`. */
  topic(template: string): string {
    return template.replace(PLACEHOLDER, (_, name: string) => {
      const text = asText(this.valueOf(name));
      const problem = /^(data|values)/.test(name) ? levelProblem(text) : undefined;
      if (problem !== undefined) throw new TemplateError(`its {${name}} cannot be part of a topic: it ${problem}`);
      return text;
    });
  }

  private fill(template: unknown): unknown {
    if (Array.isArray(template)) return template.map((item) => this.fill(item));
    if (isContainer(template) && !(template instanceof Date)) {
      return Object.fromEntries(
        Object.entries(template).map(([key, item]) => [this.fillText(key), this.fill(item)] as const),
      );
    }
    if (typeof template !== 'string') return template;
    const lone = /^\{([^{}"]+)\}$/.exec(template)?.[1];
    return lone === undefined ? this.fillText(template) : this.valueOf(lone);
  }

  private fillText(template: string): string {
    return template.replace(PLACEHOLDER, (_, name: string) => asText(this.valueOf(name)));
  }

  /** Undefined for an optional field that is missing. `JSON.stringify` then leaves its key out. */
  private valueOf(name: string): unknown {
    const value = name.startsWith('data.') ? fieldOf(this.parsed(), name.slice(5)) : this.builtIn(name);
    if (value !== undefined) return value;
    if (isOptional(name)) return fieldOf(this.parsed(), name.slice(5, -1));
    throw new TemplateError(`it has no {${name}} for the ${this.owner} "${this.filter}"`);
  }

  private builtIn(name: string): unknown {
    const { topic, wallMs, form, seq, series } = this.message;
    switch (name) {
      case 'id':
        return this.id;
      case 'topic':
        return topic.name;
      case 'device':
        return splitDeviceTopic(topic.name).device || undefined;
      case 'ts':
        return wallMs;
      case 'ts:s':
        return Math.floor(wallMs / 1000);
      case 'ts:iso':
        return new Date(wallMs).toISOString();
      case 'clock':
        return this.message.clockMark() ?? 'synced';
      case 'seq':
        return form === BARE ? undefined : seq;
      case 'series':
        return form === BARE ? undefined : seriesName(series);
      case 'data':
        return this.parsed();
      case 'values':
        return isObject(this.parsed()) ? this.data : { value: this.data };
      default:
        return this.wildcards().at(Number(name) - 1);
    }
  }

  private wildcards(): string[] {
    const levels = this.message.topic.name.split('/');
    return this.filter
      .split('/')
      .flatMap((level, i) => (level === '+' ? [levels[i]] : level === '#' ? [levels.slice(i).join('/')] : []));
  }

  /** A payload that is not JSON is its text. */
  private parsed(): unknown {
    if (this.data !== undefined) return this.data;
    const text = this.message.payload().toString();
    const parsed = parseJson(text);
    this.data = parsed === undefined ? text : parsed;
    return this.data;
  }
}

/** The field at a dotted path. A key that itself holds dots is found too. */
function fieldOf(value: unknown, path: string): unknown {
  if (!isContainer(value)) return undefined;
  if (Object.hasOwn(value, path)) return value[path];
  const dot = path.indexOf('.');
  const key = path.slice(0, dot);
  return dot >= 0 && Object.hasOwn(value, key) ? fieldOf(value[key], path.slice(dot + 1)) : undefined;
}
