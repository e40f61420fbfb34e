import { z } from 'zod';
import { bodyOf, HttpError, json, route, type Call, type Reply, type Route } from '../protocol.js';
import { SimulatedReceiver } from './receiver.js';

const API_KEY = 'c2ltdWxhdGVkOm5vdC1hLXNlY3JldA==';

const target = z.object({ _index: z.string(), _id: z.string(), version: z.int(), version_type: z.literal('external') });
const action = z.union([z.strictObject({ index: target }), z.strictObject({ delete: target })]);

const ERRORS: Record<number, string> = { 400: 'document_parsing_exception', 429: 'es_rejected_execution_exception' };

export class SimulatedElasticsearch extends SimulatedReceiver {
  readonly templates = new Map<string, unknown>();

  get settings(): Record<string, string> {
    return { type: 'elasticsearch', url: this.server.url, api_key: API_KEY };
  }

  protected routes(): Route[] {
    const guarded = (method: string, path: string, answer: (call: Call) => Reply): Route =>
      route(method, path, (call) => {
        if (call.headers.authorization !== `ApiKey ${API_KEY}`)
          throw new HttpError(401, '{"error":{"type":"security_exception"}}');
        return answer(call);
      });
    const template = '/_index_template/(.+)';
    return [
      guarded('POST', '/_bulk', ({ body }) => this.bulk(body.toString())),
      guarded('GET', template, ({ parts: [name = ''] }) => json({ index_templates: [] }, this.templates.has(name) ? 200 : 404)),
      guarded('PUT', '/[^_/][^/]*/_mapping', () => json({ acknowledged: true })),
      guarded('PUT', template, (call) => {
        this.templates.set(call.parts[0] ?? '', bodyOf(call, z.unknown()));
        return json({ acknowledged: true });
      }),
    ];
  }

  private bulk(body: string): Reply {
    if (!body.endsWith('\n')) throw new HttpError(400, 'the bulk request must be terminated by a newline');
    const lines = body.slice(0, -1).split('\n').values();
    const items: object[] = [];
    for (const line of lines) {
      const given = action.parse(JSON.parse(line));
      const [name, { _id, version }] = 'index' in given ? ['index', given.index] : ['delete', given.delete];
      const source = name === 'index' ? (lines.next().value ?? '') : undefined;
      const status = this.faultOf(line + (source ?? '')) ?? this.write(_id, version, source);
      const error = status >= 400 && status !== 404 ? { type: ERRORS[status] ?? 'exception', reason: 'simulated' } : undefined;
      items.push({ [name]: { _id, status, error } });
    }
    return json({ items });
  }

  private write(id: string, version: number, source?: string): number {
    const exists = (this.latest.get(id)?.type ?? 'withdrawal') !== 'withdrawal';
    const document = source && (JSON.parse(source) as { event: { kind: string } });
    const type = !document ? 'withdrawal' : document.event.kind === 'alert' ? 'finding' : 'indicator';
    if (!this.accept({ id, type, version, document })) return 409;
    return exists ? 200 : document ? 201 : 404;
  }
}
