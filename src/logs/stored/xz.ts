// Calls the XZ Embedded decoder that xz-decompress ships. The package's own stream holds a lock, so it cannot read xz inside xz.
import { Failure } from '../../core/failure.js';
import { loadPackage } from '../../core/lazy.js';
import type { Bytes } from './bytes.js';

interface Library {
  memory: { buffer: ArrayBuffer };
  create_context(): number;
  destroy_context(context: number): void;
  /** A length of 0 says that the input has ended. */
  supply_input(context: number, length: number): void;
  get_next_output(context: number): number;
}

interface Loader {
  _getModuleInstance(): Promise<void>;
  _moduleInstance: { exports: Library };
}

const RESULT = { ok: 0, end: 1, largeDictionary: 4, unknownOptions: 6 };

/** The 32-bit fields of a context. */
const FIELD = { bufferBytes: 0, input: 1, inputUsed: 2, inputLength: 3, output: 4, outputLength: 5 };

function failureOf(result: number): Error {
  const remedy = 'Unpack it into a pipe: `xz -dc FILE | threatweir hunt -`.';
  if (result === RESULT.largeDictionary)
    return new Failure('too_large', 'The xz data needs a dictionary of more than 64 MB', { remedy });
  if (result === RESULT.unknownOptions)
    return new Failure('refused', 'The xz data has a filter or a SHA-256 check, which are not supported', { remedy });
  return new Error('a block or its checksum is wrong, or other bytes follow its end');
}

/** An instance serves one file at a time, and is kept for the next, since making one is slower than unpacking a small file. */
const idle: Library[] = [];

/** The memory of an instance never shrinks. One dictionary has up to 64 MB. */
const MAX_IDLE_BYTES = 80 * 2 ** 20;

async function newInstance(): Promise<Library> {
  const loader = (loadPackage('xz-decompress') as { XzReadableStream: Loader }).XzReadableStream;
  await loader._getModuleInstance();
  return loader._moduleInstance.exports;
}

async function* run(xz: Library, context: number, input: Bytes): AsyncGenerator<Buffer> {
  const fields = (): Uint32Array => new Uint32Array(xz.memory.buffer, context, 6);
  const field = (name: keyof typeof FIELD): number => fields()[FIELD[name]] ?? 0;
  for (let isFull = false, isEnded = false; ;) {
    if (!isFull && field('inputUsed') === field('inputLength')) {
      isEnded = await input.isAtEnd();
      const piece = (await input.ahead(1)).subarray(0, field('bufferBytes'));
      input.skip(piece.length);
      new Uint8Array(xz.memory.buffer).set(piece, field('input'));
      xz.supply_input(context, piece.length);
    }
    const result = xz.get_next_output(context);
    const output = Buffer.from(new Uint8Array(xz.memory.buffer, field('output'), field('outputLength')));
    fields()[FIELD.outputLength] = 0;
    isFull = output.length === field('bufferBytes');
    if (output.length > 0) yield output;
    if (result === RESULT.end) return;
    if (isEnded) input.throwCutOff();
    if (result !== RESULT.ok) throw failureOf(result);
  }
}

/** Takes all the streams of an xz file. */
export async function* unxz(input: Bytes): AsyncGenerator<Buffer> {
  const xz = idle.pop() ?? (await newInstance());
  const context = xz.create_context();
  try {
    yield* run(xz, context, input);
  } finally {
    xz.destroy_context(context);
    if (xz.memory.buffer.byteLength < MAX_IDLE_BYTES) idle.push(xz);
  }
}
