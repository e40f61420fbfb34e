import { z } from 'zod';
import { bodyOf, control, json, route, type Call, type Reply, type Route } from '../protocol.js';
import { SimulatedReceiver, type Item } from './receiver.js';

const TOKEN = '00000000-0000-4000-8000-00000000d0c5';
const CHANNEL = 'x-splunk-request-channel';

const envelope = z.looseObject({
  time: z.number(),
  sourcetype: z.string(),
  index: z.string().default('main'),
  event: z.union([
    z.looseObject({ id: z.string(), version: z.int(), active: z.boolean() }),
    z.looseObject({ event_id: z.string() }),
  ]),
});

const ackSettings = z.strictObject({
  /** How long a request's events take to be indexed. */
  delay_ms: z.number().min(0).default(0),
  /** This many of the next requests are answered, and never indexed. */
  lose: z.int().min(0).default(0),
  /** A channel that has this many uncollected acknowledgements takes no more events. */
  max_pending: z.int().min(1).default(1_000_000),
});

interface Channel {
  nextId: number;
  /** The events under each uncollected id, and when they are indexed. */
  pending: Map<number, { items: Item[]; indexedMs: number }>;
}

/** A load balancer sends a request without this cookie to another indexer, which knows none of its ids. */
const COOKIE = 'indexer=first';

const answer = (status: number, code: number, text: string, more?: object): Reply => json({ text, code, ...more }, status);

export class SimulatedSplunk extends SimulatedReceiver {
  /** Splunk Cloud's limit. */
  maxBytes = 1_000_000;
  /** The token has indexer acknowledgement while this is set. An event then counts as received only once that is collected. */
  acks?: z.infer<typeof ackSettings>;
  /** Clearing this is like a restart of Splunk. */
  readonly channels = new Map<string, Channel>();

  get settings(): Record<string, string> {
    return { type: 'splunk_hec', url: this.server.url, token: TOKEN };
  }

  acknowledge(settings: z.input<typeof ackSettings> = {}): void {
    this.acks = ackSettings.parse(settings);
  }

  protected routes(): Route[] {
    const collector = (name: string, serve: (call: Call) => Reply): Route =>
      route('POST', `/services/collector/${name}`, (call) => {
        if (call.headers.authorization !== `Splunk ${TOKEN}`) return answer(403, 4, 'Invalid token');
        if (this.acks && !call.headers[CHANNEL]) return answer(400, 10, 'Data channel is missing');
        const reply = serve(call);
        return { ...reply, headers: { ...reply.headers, 'set-cookie': `${COOKIE}; Path=/` } };
      });
    return [
      collector('event', (call) => this.collect(call)),
      collector('ack', (call) => this.answerAcks(call)),
      control('POST', 'acks', (call) => this.acknowledge(bodyOf(call, ackSettings))),
    ];
  }

  private collect(call: Call): Reply {
    if (call.body.length > this.maxBytes) return { status: 413, body: 'Content-Length is too large' };
    const lines = call.body.toString().split('\n').filter(Boolean);
    if (lines.length === 0) return answer(400, 5, 'No data');
    if (this.acks && this.channelOf(call).pending.size >= this.acks.max_pending) return answer(503, 9, 'Server is busy');
    const items: Item[] = [];
    const refuse = (code: number, text: string): Reply =>
      answer(400, code, text, { 'invalid-event-number': items.length, ackId: this.take(call, items) });
    for (const line of lines) {
      const { data } = envelope.safeParse(JSON.parse(line));
      if (!data || this.faultOf(line)) return refuse(6, 'Invalid data format');
      if (data.index !== 'main') return refuse(7, 'Incorrect index');
      const { id, event_id, version = 0, active } = data.event;
      const type = event_id ? 'finding' : active ? 'indicator' : 'withdrawal';
      items.push({ id: String(event_id ?? id), type, version: Number(version), document: data });
    }
    return answer(200, 0, 'Success', { ackId: this.take(call, items) });
  }

  /** Returns the id of the events' acknowledgement, if they get one. */
  private take(call: Call, items: Item[]): number | undefined {
    const { acks } = this;
    if (!acks || items.length === 0) return void items.forEach((item) => this.accept(item));
    const channel = this.channelOf(call);
    channel.pending.set(channel.nextId, { items, indexedMs: acks.lose > 0 ? Infinity : performance.now() + acks.delay_ms });
    acks.lose = Math.max(0, acks.lose - 1);
    return channel.nextId++;
  }

  /** Like Splunk, it answers true for an id only once. */
  private answerAcks(call: Call): Reply {
    if (!this.acks) return answer(400, 14, 'ACK is disabled');
    const { pending } = this.channelOf(call);
    const isIndexed = (id: number): boolean => {
      const request = call.headers.cookie === COOKIE ? pending.get(id) : undefined;
      if (!request || request.indexedMs > performance.now()) return false;
      for (const item of request.items) this.accept(item);
      return pending.delete(id);
    };
    const { acks } = bodyOf(call, z.object({ acks: z.array(z.int()) }));
    return json({ acks: Object.fromEntries(acks.map((id) => [id, isIndexed(id)])) });
  }

  private channelOf({ headers }: Call): Channel {
    const name = String(headers[CHANNEL]);
    const channel = this.channels.get(name) ?? { nextId: 0, pending: new Map() };
    this.channels.set(name, channel);
    return channel;
  }
}
