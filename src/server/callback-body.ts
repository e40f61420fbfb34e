import type { IncomingMessage } from 'node:http';
import { createGunzip } from 'node:zlib';
import { errorCode, Failure } from '../core/failure.js';
import { LARGE_BODY_BYTES } from '../core/thread.js';
import type { CallbackOptions } from '../sources/workers/callback.js';

/** Small callbacks may go this far past the limit, as a share of it, so that large ones cannot shut them out. */
const RESERVE_FOR_SMALL = 0.125;

/** Reads callbacks into memory, within a limit on each and a limit on all of them together. */
export class BodyReader {
  private inFlight = 0;

  constructor(private readonly options: CallbackOptions) {}

  /** The body, inflated if it is gzip whatever its headers say, counts as in flight until `use` has settled. */
  async read(request: IncomingMessage, use: (body: Buffer) => Promise<void>): Promise<void> {
    let held = 0;
    const collect = async (stream: AsyncIterable<Buffer>): Promise<Buffer> => {
      const parts: Buffer[] = [];
      this.inFlight -= held;
      held = 0;
      for await (const part of stream) {
        this.inFlight += part.length;
        held += part.length;
        this.admit(held);
        parts.push(part);
      }
      return Buffer.concat(parts);
    };
    try {
      this.checkSize(Number(request.headers['content-length']));
      const sent = await collect(request.iterator({ destroyOnReturn: false }));
      const isGzip = sent[0] === 0x1f && sent[1] === 0x8b;
      await use(isGzip ? await collect(createGunzip({ chunkSize: 65_536 }).end(sent)) : sent);
    } catch (error) {
      throw errorCode(error).startsWith('Z_') ? new Failure('bad_response', 'The gzip is damaged or cut short') : error;
    } finally {
      this.inFlight -= held;
      // A sender that is still writing would not see the refusal if the connection were cut.
      request.resume();
    }
  }

  private checkSize(bytes: number): void {
    const { max_report_mb } = this.options;
    if (!(bytes > max_report_mb * 1e6)) return;
    throw new Failure('too_large', `The report is larger than ${max_report_mb} MB`, {
      remedy: 'Choose a smaller report type, or raise sources.worker_callback.max_report_mb.',
    });
  }

  private admit(bytes: number): void {
    this.checkSize(bytes);
    const limit = this.options.max_in_flight_mb * 1e6 * (bytes > LARGE_BODY_BYTES ? 1 : 1 + RESERVE_FOR_SMALL);
    if (this.inFlight > limit) throw new Failure('rate_limited', 'Too many reports are being received at once');
  }
}
