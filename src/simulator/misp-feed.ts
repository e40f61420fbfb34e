import { randomUUID } from 'node:crypto';
import { isoSeconds, type Clock } from './clock.js';
import { HttpError, json, route, type Reply } from './protocol.js';

type Fields = Record<string, unknown>;

const ORGANISATION = { name: 'A made-up CERT', uuid: '2b8e4f0a-91c7-4d35-8a62-7e1f3c9b5d04' };

/** A MISP feed: a manifest, and a file for each event. */
export class MispFeed {
  readonly type = 'misp';
  readonly path = '/misp/';
  readonly routes = [
    route('GET', `${this.path}manifest\\.json`, () => this.manifest()),
    route('GET', `${this.path}([\\w-]+)\\.json`, ({ parts: [uuid = ''] }) => this.event(uuid)),
  ];
  /** The events by their uuids. Delete one to take it out of the feed. */
  readonly events = new Map<string, Fields>();

  constructor(private readonly clock: Clock) {}

  /** Publishes an event, or with a `uuid` a new version of it, and returns that. Attributes have `to_ids` unless they say otherwise. */
  publish(attributes: Fields[], { uuid = randomUUID(), ...more }: Fields & { uuid?: string } = {}): string {
    const timestamp = String(Math.max(this.clock.now(), Number(this.events.get(uuid)?.timestamp ?? 0) + 1));
    const head = { info: 'A made-up campaign', date: isoSeconds(this.clock.now()).slice(0, 10), timestamp, Orgc: ORGANISATION };
    const Attribute = attributes.map((one) => ({ uuid: randomUUID(), to_ids: true, timestamp, ...one }));
    this.events.set(uuid, { uuid, ...head, analysis: '2', threat_level_id: '2', published: true, Attribute, ...more });
    return uuid;
  }

  private manifest(): Reply {
    const heads = [...this.events].map(([uuid, { info, date, timestamp, analysis, threat_level_id, Orgc, Tag }]) => [
      uuid,
      { info, date, timestamp: Number(timestamp), analysis, threat_level_id, Orgc, Tag },
    ]);
    return json(Object.fromEntries(heads));
  }

  private event(uuid: string): Reply {
    if (!this.events.has(uuid)) throw new HttpError(404, 'not found');
    return json({ Event: this.events.get(uuid) });
  }
}
