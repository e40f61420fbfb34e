import { z } from 'zod';
import { json, type Call, type Reply, type Route } from '../protocol.js';
import { SimulatedReceiver } from './receiver.js';

const TOKEN = '00000000-0000-4000-8000-00000000d0c5';

const envelope = z.looseObject({
  time: z.number(),
  sourcetype: z.string(),
  index: z.string().default('main'),
  event: z.union([
    z.looseObject({ id: z.string(), version: z.int(), active: z.boolean() }),
    z.looseObject({ event_id: z.string() }),
  ]),
});

const answer = (status: number, code: number, text: string, number?: number): Reply => ({
  ...json({ text, code, 'invalid-event-number': number }),
  status,
});

export class SimulatedSplunk extends SimulatedReceiver {
  /** Splunk Cloud's limit. */
  maxBytes = 1_000_000;

  get settings(): Record<string, string> {
    return { type: 'splunk_hec', url: this.server.url, token: TOKEN };
  }

  protected routes(): Route[] {
    return [{ method: 'POST', pattern: /^\/services\/collector\/event$/, answer: (call) => this.collect(call) }];
  }

  private collect({ headers, body }: Call): Reply {
    if (headers.authorization !== `Splunk ${TOKEN}`) return answer(403, 4, 'Invalid token');
    if (body.length > this.maxBytes) return { status: 413, body: 'Content-Length is too large' };
    const lines = body.toString().split('\n').filter(Boolean);
    if (lines.length === 0) return answer(400, 5, 'No data');
    for (const [number, line] of lines.entries()) {
      const { data } = envelope.safeParse(JSON.parse(line));
      if (!data || this.faultOf(line)) return answer(400, 6, 'Invalid data format', number);
      if (data.index !== 'main') return answer(400, 7, 'Incorrect index', number);
      const { id, event_id, version = 0, active } = data.event;
      const type = event_id ? 'finding' : active ? 'indicator' : 'withdrawal';
      this.accept({ id: String(event_id ?? id), type, version: Number(version), document: data });
    }
    return answer(200, 0, 'Success');
  }
}
