// Reads a zip archive by the directory at its end. yauzl reads that, and the members go through the same decoders as files do.
import type { FileHandle } from 'node:fs/promises';
import { isUtf8 } from 'node:buffer';
import { fromFdPromise, getFileNameLowLevel, type Entry, type ZipFile } from 'yauzl';
import { Failure } from '../../core/failure.js';
import { notText } from '../binary.js';
import type { Budget } from './budget.js';
import { Bytes } from './bytes.js';
import { CODECS, decode } from './codecs.js';
import { damaged } from './damage.js';
import { readRange } from './files.js';
import { inflate, measured } from './gzip.js';
import { MAX_PATH_LENGTH, type Member } from './member.js';

/** The decoder of each method of compression, by its number. */
const METHODS: Record<number, (input: Bytes) => AsyncIterable<Buffer>> = {
  0: (input) => input.until(),
  8: inflate,
  12: (input) => decode(CODECS.bzip2, input),
  93: (input) => decode(CODECS.zstd, input),
  95: (input) => decode(CODECS.xz, input),
};
const OTHER_METHODS: Record<number, string> = { 9: 'Deflate64', 14: 'LZMA', 98: 'PPMd' };

const AS_CSV = 'Save it as CSV, or run `soffice --convert-to csv FILE`.';

/** A member by which a document is known, what the document is, and what to do with it. */
const DOCUMENTS: [RegExp, string, string][] = [
  [/^xl\/workbook\.(?:xml|bin)$/, 'an Excel workbook (.xlsx)', AS_CSV],
  [/^word\/document\d?\.xml$/, 'a Word document (.docx)', 'Save it as plain text, or run `pandoc -t plain FILE`.'],
  [/^ppt\/presentation\.xml$/, 'a PowerPoint presentation (.pptx)', 'Save its text as a plain file.'],
  [/^META-INF\/manifest\.xml$/, 'an OpenDocument file (.ods or .odt)', AS_CSV],
];
const MAX_DOCUMENT_MEMBERS = 1000;

/** The records that end the directory, without the comment. */
const END_BYTES = { plain: 22, zip64: 22 + 56 + 20 };

const open = (file: FileHandle): Promise<ZipFile> => fromFdPromise(file.fd, { decodeStrings: false, validateEntrySizes: false });

/** macOS writes names in UTF-8 without saying so. */
function pathOf({ generalPurposeBitFlag, fileNameRaw, extraFields }: Entry): string {
  return getFileNameLowLevel(generalPurposeBitFlag | (isUtf8(fileNameRaw) ? 0x800 : 0), fileNameRaw, extraFields, false);
}

async function refuseDocument(zip: ZipFile): Promise<void> {
  if (zip.entryCount > MAX_DOCUMENT_MEMBERS) return;
  for await (const entry of zip.eachEntry()) {
    const document = DOCUMENTS.find(([pattern]) => pattern.test(pathOf(entry)));
    if (document) throw notText(document[1], document[2]);
  }
}

async function* contentOf(
  zip: ZipFile,
  entry: Entry,
  read: (start: number, end: number) => AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  const { compressionMethod: number, compressedSize } = entry;
  const [method, remedy] = [METHODS[number], 'Unpack it first, as with `7z x FILE`.'];
  if (entry.isEncrypted()) throw new Failure('refused', 'The member is encrypted', { remedy });
  if (!method)
    throw new Failure(
      'refused',
      `The member is compressed with ${OTHER_METHODS[number] ?? `method ${number}`}, which is not supported`,
      { remedy },
    );
  try {
    const { fileDataStart: start } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
    const input = new Bytes(read(start, start + compressedSize));
    const [crc, length] = yield* measured(compressedSize > 0 ? method(input) : input.until());
    if (crc !== entry.crc32 || length !== entry.uncompressedSize) throw new Error('its checksum is wrong');
  } catch (error) {
    throw damaged('member', error);
  }
}

async function textOf(parts: AsyncIterable<Buffer>): Promise<string> {
  return (await new Bytes(parts).ahead(MAX_PATH_LENGTH)).toString();
}

/** `onBytes` is told of the archive's own bytes as they are read. */
export async function* zipMembers(file: FileHandle, budget: Budget, onBytes: (count: number) => void): AsyncGenerator<Member> {
  try {
    await refuseDocument(await open(file));
    const zip = await open(file);
    for await (const entry of zip.eachEntry()) {
      const path = pathOf(entry);
      const content = (): AsyncIterable<Buffer> =>
        budget.unpacked(contentOf(zip, entry, (start, end) => readRange(file, onBytes, start, end)));
      const link = entry.externalFileAttributes >>> 28 === 0o12 && (await textOf(content()));
      if (link) yield { path, link };
      else yield path.endsWith('/') && entry.uncompressedSize === 0 ? { path } : { path, bytes: content() };
    }
    // Bytes are left if two archives were joined, or if the count of members has overflowed.
    const left = zip.fileSize - Number(zip.readEntryCursor) - zip.comment.length;
    if (left !== END_BYTES.plain && left !== END_BYTES.zip64) throw new Error('it holds more than its directory lists');
  } catch (error) {
    throw damaged('zip archive', error, 'Get a whole copy of it, or repair it with `zip -FF FILE --out whole.zip`.');
  }
}
