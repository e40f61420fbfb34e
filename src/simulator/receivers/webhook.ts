import { createHmac } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import { bodyOf, HttpError, route, type Call, type Reply, type Route } from '../protocol.js';
import { SimulatedReceiver } from './receiver.js';

const KEY = Buffer.from('a simulated key, and not a secret');

const TYPES = { 'indicator.updated': 'indicator', 'indicator.withdrawn': 'withdrawal', 'finding.created': 'finding' } as const;

const payload = z.object({
  type: z.enum(['ping', ...(Object.keys(TYPES) as (keyof typeof TYPES)[])]),
  timestamp: z.iso.datetime(),
  data: z.looseObject({ id: z.string().optional(), event_id: z.string().optional(), version: z.int().optional() }),
});

export class SimulatedWebhook extends SimulatedReceiver {
  /** The last request whose signature was right. */
  last?: { headers: IncomingHttpHeaders; body: string };
  /** Like a careful receiver, it ignores a message whose id it has seen. */
  private readonly seen = new Set<unknown>();

  get settings(): Record<string, string> {
    return { type: 'webhook', url: `${this.server.url}/in`, secret: `whsec_${KEY.toString('base64')}` };
  }

  protected routes(): Route[] {
    return [route('POST', '/in(/.*)?', (call) => this.receive(call))];
  }

  private receive(call: Call): Reply {
    const { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signature } = call.headers;
    const body = call.body.toString();
    const expected = createHmac('sha256', KEY).update(`${String(id)}.${String(timestamp)}.${body}`);
    if (signature !== `v1,${expected.digest('base64')}`) throw new HttpError(401, 'bad signature');
    this.last = { headers: call.headers, body };
    const status = this.faultOf(body);
    if (status) throw new HttpError(status, 'simulated');
    const { type, data } = bodyOf(call, payload);
    if (type !== 'ping' && !this.seen.has(id))
      this.accept({ id: String(data.event_id ?? data.id), type: TYPES[type], version: data.version ?? 0, document: data });
    this.seen.add(id);
    return { status: 204, body: '' };
  }
}
