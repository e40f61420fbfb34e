import { hash } from 'node:crypto';
import type { Clock } from './clock.js';
import { route, type Call, type Reply } from './protocol.js';

/** A public blocklist. It is served whole, with an ETag. */
export class ListFeed {
  readonly type = 'list';
  readonly path = '/list.txt';
  readonly routes = [route('GET', this.path, (call) => this.answer(call))];
  private body = '';
  private headers = { etag: '"empty"', 'last-modified': new Date(0).toUTCString() };

  constructor(private readonly clock: Clock) {}

  /** Replaces the list by these lines, or by this text. */
  set(content: string[] | string): void {
    this.body = typeof content === 'string' ? content : ['# A made-up blocklist', ...content, ''].join('\n');
    this.headers = { etag: `"${hash('md5', this.body)}"`, 'last-modified': new Date(this.clock.now() * 1000).toUTCString() };
  }

  private answer(call: Call): Reply {
    const { headers, body } = this;
    if (call.headers['if-none-match'] === headers.etag) return { status: 304, headers, body: '' };
    return { headers: { 'content-type': 'text/plain', ...headers }, body };
  }
}
