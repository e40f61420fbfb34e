// The reader of a feed of the type `list`. Each answer is the whole list.
import { readFile, stat } from 'node:fs/promises';
import { z } from 'zod';
import { describe, errorCode, Failure } from '../../core/failure.js';
import { gunzip } from '../../core/gzip.js';
import { inThread, LARGE_BODY_BYTES } from '../../core/thread.js';
import { digest } from '../../records/kind.js';
import { isAddress } from './address.js';
import { IN_PROSE, NO_VALUE } from './formats/list/line.js';
import parseList, { type ListOutcome } from './list-thread.js';
import type { FeedOptions } from './options.js';
import type { FeedAccess, FeedReader } from './reader.js';
import type { Reading, Unusable } from './statement.js';

const validators = z.object({ etag: z.string().nullable(), modified: z.string().nullable() });
type Validators = z.infer<typeof validators>;

/** Describes the last answer that was taken. `digest` is null if the next one is to be compared even if it is the same. */
const listCursor = validators.extend({ digest: z.string().nullable(), bytes: z.number(), endsInLine: z.boolean() });

const NO_VALIDATORS: Validators = { etag: null, modified: null };
const MAX_VALIDATOR_LENGTH = 1000;
const GZIP = Buffer.from([0x1f, 0x8b]);

const parseInThread = inThread<Parameters<typeof parseList>[0], ListOutcome>('sources/feeds/list-thread');

const tooLarge = ({ name, max_body_mb }: FeedOptions): Failure =>
  new Failure('too_large', `The list has more than ${max_body_mb} MB`, { remedy: `Raise feeds[${name}].max_body_mb.` });

async function readListFile(options: FeedOptions): Promise<Buffer> {
  const { url: path, name, max_body_mb } = options;
  const unreadable = (reason: string, cause?: unknown): never => {
    throw new Failure('not_found', `The list cannot be read: ${reason}`, {
      remedy: `Check feeds[${name}].url. An address begins with https://, and a relative path at the config file.`,
      cause,
    });
  };
  const explained = (error: unknown): never => unreadable(describe(error), error);
  const file = await stat(path).catch(explained);
  if (!file.isFile()) unreadable(`${path} is not a regular file`);
  if (file.size > max_body_mb * 1e6) throw tooLarge(options);
  return readFile(path).catch(explained);
}

/** Resolves to nothing if the server says that the list is still as `known`. */
async function download(
  options: FeedOptions,
  feed: FeedAccess,
  known: Validators,
): Promise<(Validators & { body: Buffer }) | undefined> {
  if (!isAddress(options.url)) return { ...NO_VALIDATORS, body: await readListFile(options) };
  const conditions = { 'if-none-match': known.etag ?? undefined, 'if-modified-since': known.modified ?? undefined };
  const accept = known.etag || known.modified ? [304] : [];
  return feed.get({ path: '', headers: conditions, accept }, ({ status, headers, body }) => {
    if (status === 304) return undefined;
    if (status === 206) throw new Failure('bad_response', 'It is only a part of the list');
    const kept = (value: unknown): string | null =>
      typeof value === 'string' && value.length <= MAX_VALIDATOR_LENGTH ? value : null;
    // A list that was last changed in the very second of the answer may change again within that second.
    const isSettled = headers['last-modified'] !== headers.date;
    return { body, etag: kept(headers.etag), modified: isSettled ? kept(headers['last-modified']) : null };
  });
}

async function unpack(options: FeedOptions, body: Buffer): Promise<Buffer> {
  if (!body.subarray(0, GZIP.length).equals(GZIP)) return body;
  return gunzip(body, options.max_body_mb * 1e6).catch((cause: unknown) => {
    if (errorCode(cause) === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(options);
    throw new Failure('bad_response', 'The list is a gzip file that is damaged or cut short', { cause });
  });
}

/** An error message names a few hosts at most, such as the client's address and the server's name. */
const FEW_VALUES = 10;
const MAX_ERROR_BYTES = 100_000;

/** The line that makes an answer look like an error message, if one does. Of values on a line of their own, that has one address at most. */
function signOfError({ entries, unusable }: Reading, body: Buffer): Unusable | undefined {
  const statements = entries.get('') ?? [];
  if (statements.length === 0) return unusable[0];
  if (statements.length > FEW_VALUES || body.length > MAX_ERROR_BYTES) return undefined;
  const lines = body.toString().split(/\r\n?|\n/);
  const alone = statements.filter(
    ({ type, line = 0 }) => type === 'file' || !/\S +[^\s#;]/.test(lines[line - 1]?.replace(/\s[#;].*/, '') ?? ''),
  );
  if (alone.length > 1 || alone.some(({ type }) => type !== 'ip')) return undefined;
  return unusable.find(
    ({ reason, line }) => [NO_VALUE, IN_PROSE].includes(reason) && !statements.some((one) => one.line === line),
  );
}

async function parse(options: FeedOptions, packed: Buffer): Promise<{ reading: Reading; endsInLine: boolean }> {
  const input = { body: await unpack(options, packed), column: options.column };
  const outcome = input.body.length > LARGE_BODY_BYTES ? await parseInThread(input) : parseList(input);
  if (!('reading' in outcome))
    throw new Failure(outcome.code, `The list was not taken. ${outcome.message}`, { remedy: outcome.remedy });
  const first = signOfError(outcome.reading, input.body);
  if (!first) return outcome;
  const problem = countOf(outcome.reading) > 0 ? 'few indicators beside other text' : 'no indicator';
  const example = `${JSON.stringify(first.text.slice(0, 100))}: ${first.reason}`;
  throw new Failure('bad_response', `The list was not taken. It has ${problem}, and may be an error message (${example})`, {
    remedy: `If this lasts, check the url and the column of feeds[${options.name}]. In a list of your own, begin each remark with #.`,
  });
}

const countOf = ({ entries }: Reading): number => entries.get('')?.length ?? 0;

/** The error for an answer that is not believed, although it can be read. */
export const doubtful = ({ name }: FeedOptions, problem: string): Failure =>
  new Failure('bad_response', `${problem}, so nothing is withdrawn`, {
    remedy: `If the list is right, read it once with feeds[${name}].max_loss: 100.`,
  });

export function listReader(options: FeedOptions): FeedReader {
  return {
    async *read(feed, cursor) {
      const last = listCursor.safeParse(cursor).data;
      const answer = await download(options, feed, last?.digest ? last : NO_VALIDATORS);
      if (!answer) return;
      const { body, ...known } = answer;
      const seen = { ...known, digest: digest(body), bytes: body.length };
      if (last?.digest === seen.digest) {
        yield { entries: new Map(), unusable: [], cursor: { ...last, ...known } };
        return;
      }
      const { reading, endsInLine } = await parse(options, body);
      const isEmpty = options.recent ? body.length === 0 : countOf(reading) === 0;
      const isCut = !endsInLine && last?.endsInLine && body.length < last.bytes;
      if ((isEmpty || isCut) && options.max_loss < 100 && !feed.isPeer() && (await feed.heldEntries()).length > 0)
        throw doubtful(
          options,
          isEmpty ? 'The list is empty' : 'The list seems cut short: it is shorter, and no longer ends in a line break',
        );
      yield {
        entries: new Map([['', reading.entries.get('') ?? []]]),
        unusable: reading.unusable,
        cursor: { ...seen, endsInLine },
      };
    },
    async check(feed) {
      const { body = Buffer.alloc(0) } = (await download(options, feed, NO_VALIDATORS)) ?? {};
      const { reading } = await parse(options, body);
      if (body.length === 0) throw new Failure('bad_response', 'The list is empty');
      return `Entries: ${countOf(reading)}${reading.unusable.length > 0 ? `; unreadable: ${reading.unusable.length}` : ''}`;
    },
    again(cursor) {
      const last = listCursor.safeParse(cursor).data;
      return last ? { ...last, digest: null } : null;
    },
  };
}
