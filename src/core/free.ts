/** Node cuts smaller buffers out of a shared pool, and they are not worth the call. */
const MIN_BYTES = 16_384;

/**
 * Gives back the memory of large buffers that the caller made, and that nothing reads or writes any more. They are empty afterwards.
 * Left to itself, V8 frees a buffer that has lived for a moment only by collecting its whole heap, and does that for every 64 MB.
 */
export function free(buffers: Buffer[]): void {
  const whole = buffers.filter(({ length, buffer }) => length >= MIN_BYTES && length === buffer.byteLength);
  if (whole.length > 0) structuredClone(null, { transfer: whole.map(({ buffer }) => buffer as ArrayBuffer) });
}
