// Tells text from bytes in which a search for words would find nothing, whatever they hold. Both take bytes as Latin-1.
/* eslint-disable no-control-regex */
import { isUtf8 } from 'node:buffer';
import { Failure } from '../core/failure.js';

/** The control characters that a terminal's output does not have. */
const CONTROL = /[\0-\x06\x0e-\x1a\x1c-\x1f]/;
const CONTROLS = new RegExp(CONTROL, 'g');

/** How gzip, zip (and so .xlsx), bzip2, xz, zstd, LZ4, 7z and RAR begin. */
const COMPRESSED = /\x1f\x8b\x08|PK\x03\x04|BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|7z\xbc\xaf|Rar!\x1a/;

/** Text in UTF-16 or UTF-32. */
const WIDE_TEXT = /(?:[ -~]\0{1,3}){16}/;

/** The starts of files that may hold much plain text, or that may be too short to be known by their control characters. */
const SIGNATURES = [
  COMPRESSED,
  // tar, cpio and ar
  /[^]{99}\0[ 0-7]{7}[ \0]|[^]{257}ustar[ \0]|07070[127][\dA-Fa-f]{70}|!<arch>\n/,
  // compress, lzip, lzma, lzop, Snappy, and zlib at its default and best levels
  /\x1f\x9d|LZIP\x01|\x5d\0\0|\x89LZO|\xff\x06\0\0sNaPpY|x[\x9c\xda]/,
  // .xls, PDF, SQLite, Parquet, Avro, .evtx, systemd's journal, a capture, and OpenSSL's encryption
  /\xd0\xcf\x11\xe0|%PDF-|SQLite format 3\0|PAR1\x15|Obj\x01|ElfFile|LPKSHHRH|\xd4\xc3\xb2\xa1|\n\r\r\n[^]\0|Salted__/,
  // Wide text without a byte-order mark, or in UTF-32
  /[^]\0[^]\0|\0[^]\0|\xef\xbb\xbf\0/,
];
const BINARY_START = new RegExp(`^(?:${SIGNATURES.map(({ source }) => source).join('|')})`);

/** Text may use a few control characters as separators or padding. One in ten compressed or encrypted bytes is one, of any kind. */
function hasNoise(bytes: string, kinds: number): boolean {
  const controls = bytes.match(CONTROLS) ?? [];
  return controls.length > bytes.length / 25 && new Set(controls).size >= kinds;
}

/** Whether a file that begins with `start` is not text. A short one cannot show many kinds of control characters. */
export const isBinaryFile = (start: string): boolean =>
  BINARY_START.test(start) || hasNoise(start, start.length < 256 && !isUtf8(Buffer.from(start, 'latin1')) ? 2 : 6);

export const whyNotText = (start: string): Failure | undefined =>
  isBinaryFile(start)
    ? new Failure('refused', 'The log is not text', { remedy: 'Save it as CSV, JSON or XML in UTF-8.' })
    : undefined;

/** Whether some of a record is not text, as when an archive or UTF-16 was appended to a log. */
export const holdsBinary = (raw: string): boolean =>
  CONTROL.test(raw) && (COMPRESSED.test(raw) || WIDE_TEXT.test(raw) || hasNoise(raw, 8));
