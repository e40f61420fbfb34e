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

const AS_TEXT = 'Save it as CSV, JSON or XML in UTF-8.';
const USE_HUNT = '`threatweir hunt` reads it, also from standard input as `-`.';
const DECRYPT = 'Decrypt it first.';
const convert = (command: string): string => `Convert it with \`${command}\`.`;
const unpack = (command: string): string => `Unpack it with \`${command}\`.`;

/** The starts of the containers that `hunt` opens. */
export const CONTAINERS = {
  zip: /^PK(?:\x03\x04|\x05\x06|(?:\x07\x08|00)PK)/,
  parquet: /^PAR1\x15/,
  tar: /^(?:[^]{99}\0[ 0-7]{7}[ \0]|[^]{257}ustar(?:\0| {2}\0))/,
};

/** How a file begins, what it is, and what to do with it. Many of these hold much plain text, or are too short to be known by their control characters. */
const FORMATS: [RegExp, string, string][] = [
  [CONTAINERS.zip, 'a zip archive', USE_HUNT],
  [CONTAINERS.parquet, 'Parquet', USE_HUNT],
  [CONTAINERS.tar, 'a tar archive', USE_HUNT],
  [/^7z\xbc\xaf/, 'a 7z archive', unpack('7z x FILE')],
  [/^Rar!\x1a/, 'a RAR archive', unpack('unrar x FILE')],
  [/^MSCF\0/, 'a Windows cabinet', unpack('cabextract FILE')],
  [/^07070[127][\dA-Fa-f]{70}/, 'a cpio archive', unpack('cpio -id < FILE')],
  [/^!<arch>\n/, 'an ar archive', unpack('ar x FILE')],
  [/^(?:\x04\x22\x4d|\x02\x21\x4c)\x18/, 'LZ4 data', unpack('lz4 -d FILE')],
  [/^(?:\xff\x06\0\0sNaPpY|\x82SNAPPY\0)/, 'Snappy data', unpack('snzip -d FILE')],
  [/^\x1f\x9d/, "compress's data", unpack('gzip -d FILE')],
  [/^LZIP\x01/, 'lzip data', unpack('lzip -d FILE')],
  [/^\x5d\0\0/, 'LZMA data', unpack('xz -d --format=lzma FILE')],
  [/^\x89LZO/, 'lzop data', unpack('lzop -d FILE')],
  [/^x[\x9c\xda]/, 'zlib data', unpack('pigz -dz < FILE')],
  [
    /^ElfFile/,
    'a Windows event log (EVTX)',
    `Convert it with \`evtx_dump -o jsonl FILE\`, or \`wevtutil qe FILE /lf:true /f:xml\`.`,
  ],
  [/^0\0\0\0LfLe/, 'an old Windows event log (EVT)', convert('evtexport FILE')],
  // A trace has no signature. Its first buffer, whose size is a whole number of kilobytes, begins with a system event.
  [/^\0[^]{2}\0[^]{68}[\x01\x02]\0[\x01\x02]\xc0/, 'a Windows trace (ETL)', convert('tracerpt FILE -of XML -o events.xml')],
  [/^LPKSHHRH/, "systemd's journal", convert('journalctl --file FILE -o json --all')],
  [/^\0\x10\0\0\x11\0\0\0/, "macOS's unified log", convert('log show --archive FOLDER --style ndjson')],
  [
    /^(?:(?:\xd4\xc3|\x4d\x3c)\xb2\xa1|\xa1\xb2(?:\xc3\xd4|\x3c\x4d)|\n\r\r\n[^]\0|\n\r\r\n\0)/,
    'a packet capture (pcap)',
    'Make logs of it with `zeek -r FILE` or `tshark -r FILE -T ek`.',
  ],
  [
    /^\xd0\xcf\x11\xe0/,
    'an old or encrypted Office file, such as .xls',
    `Save it as CSV, or run \`soffice --convert-to csv FILE\`.`,
  ],
  [/^%PDF-/, 'a PDF', convert('pdftotext -layout FILE')],
  [/^SQLite format 3\0/, 'a SQLite database', convert('sqlite3 -json FILE "SELECT * FROM name"')],
  [/^Obj\x01/, 'Avro', convert('avro-tools tojson FILE')],
  [/^ORC[^]{0,8}[\0-\x08]/, 'ORC', convert('orc-tools data FILE')],
  [/^ARROW1\0/, 'Arrow', 'Save it as Parquet or CSV.'],
  [/^PARE[^]{3}\0/, 'encrypted Parquet', DECRYPT],
  [/^(?:Salted__|U2FsdGVkX1)/, 'encrypted by OpenSSL', DECRYPT],
  [/^(?:-----BEGIN PGP MESSAGE-----|\x8c\x0d\x04|\x84[^]\x03|\x85[\x01\x02][^]\x03)/, 'encrypted by PGP', DECRYPT],
  [/^(?:age-encryption\.org\/v1\n|-----BEGIN AGE ENCRYPTED FILE-----)/, 'encrypted by age', DECRYPT],
  [new RegExp(`^(?:${COMPRESSED.source})`), 'compressed', 'Unpack it.'],
  [
    /^(?:[^\0]\0[^\0]\0|\0[^\0]\0[^\0])/,
    'UTF-16 without a byte-order mark, or binary',
    `${AS_TEXT} \`iconv -f UTF-16LE -t UTF-8 FILE\` converts UTF-16.`,
  ],
];

/** Text in UTF-32, also after its byte-order mark was taken for that of UTF-16, and many binary files. */
const ZEROS_AT_START = /^(?:[^]\0[^]\0|\0[^]\0|\xef\xbb\xbf\0)/;

/** Text may use a few control characters as separators or padding. One in ten compressed or encrypted bytes is one, of any kind. */
function hasNoise(bytes: string, kinds: number): boolean {
  const controls = bytes.match(CONTROLS) ?? [];
  return controls.length > bytes.length / 25 && new Set(controls).size >= kinds;
}

export const notText = (format: string, remedy: string): Failure =>
  new Failure('refused', `The log is not text: it is ${format}`, { remedy });

/** Why a file that begins with `start` cannot be searched as text, or nothing if it can. */
export function whyNotText(start: string): Failure | undefined {
  const known = FORMATS.find(([signature]) => signature.test(start));
  if (known) return notText(known[1], known[2]);
  // A short file cannot show many kinds of control characters.
  const kinds = start.length < 256 && !isUtf8(Buffer.from(start, 'latin1')) ? 2 : 6;
  return ZEROS_AT_START.test(start) || hasNoise(start, kinds)
    ? notText('binary, encrypted or in an unknown format', AS_TEXT)
    : undefined;
}

/** Whether some of a record is not text, as when an archive or UTF-16 was appended to a log. */
export const holdsBinary = (raw: string): boolean =>
  CONTROL.test(raw) && (COMPRESSED.test(raw) || WIDE_TEXT.test(raw) || hasNoise(raw, 8));
