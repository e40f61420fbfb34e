import type { IncomingMessage } from 'node:http';
import { createGunzip } from 'node:zlib';
import { errorCode, Failure, isHangUp } from '../core/failure.js';
import { LARGE_BODY_BYTES } from '../core/thread.js';
import type { CallbackOptions } from '../sources/workers/callback.js';

/** Small callbacks may exceed the in-flight limit by this fraction, so that large ones cannot starve them. */
const RESERVE_FOR_SMALL = 0.125;

/** Reads callbacks into memory, within a limit on each and a limit on all of them together. */
export class BodyReader {
  private inFlight = 0;

  constructor(private readonly options: CallbackOptions) {}

  /**
   * Reads the body and passes it to `use`. A gzip body is inflated, whatever its headers say. The body counts against the
   * in-flight limit until `use` has settled.
   */
  async read(request: IncomingMessage, use: (body: Buffer) => Promise<void>): Promise<void> {
    let heldBytes = 0;
    const collect = async (stream: AsyncIterable<Buffer>): Promise<Buffer> => {
      const parts: Buffer[] = [];
      this.inFlight -= heldBytes;
      heldBytes = 0;
      for await (const part of stream) {
        this.inFlight += part.length;
        heldBytes += part.length;
        this.checkLimits(heldBytes);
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
      if (isHangUp(error) && !request.complete)
        throw new Failure('bad_response', 'The sender hung up before the report was whole');
      throw errorCode(error).startsWith('Z_') ? new Failure('bad_response', 'The gzip is damaged or cut short') : error;
    } finally {
      this.inFlight -= heldBytes;
      // Drain the request, because a sender that is still writing would not see the error if the connection were cut.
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

  private checkLimits(bytes: number): void {
    this.checkSize(bytes);
    const limit = this.options.max_in_flight_mb * 1e6 * (bytes > LARGE_BODY_BYTES ? 1 : 1 + RESERVE_FOR_SMALL);
    if (this.inFlight > limit) throw new Failure('rate_limited', 'Too many reports are being received at once');
  }
}
