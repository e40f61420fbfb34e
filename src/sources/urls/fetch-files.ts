import type { Answer } from '../../api/document.js';
import type { FilesPage } from '../../api/cloud/url-documents.js';
import { groupBy } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import { digest } from '../../records/kind.js';
import { rawPage, rejectPage, type RawPage } from '../../records/page.js';
import { compare, type Versions } from '../changes.js';
import type { Step } from '../source.js';
import { entryDigest, isRefusal, deadLetterKey, FILES_SUFFIX, RETRY_DELAY, textOf, type UrlPoll } from './url-poll.js';
import type { FilesOutcome, PublishedVersions, QueuedUrl } from './queued-url.js';

/** The most pages, of 1,000 files each, that are read for one URL, so that a loop of page tokens cannot use up the budget. */
const MAX_PAGES = 100;

/** The result of one request for a URL's files. `known` holds the versions that the queue had before the request. */
type FilesResult = FilesOutcome & { known: Versions; pages: RawPage[] };

const fileKey = (file: Json): string => digest(textOf(file, 'sha1').toLowerCase()).slice(0, 16);

function readFiles(urlPoll: UrlPoll, queued: QueuedUrl, answer: Answer<FilesPage> | Failure): FilesResult {
  const { url, url_digest, file_versions: known, paging } = queued;
  const now = urlPoll.cloud.now();
  const done = { url_digest, known, from: known, to: known, paging: null, due_at: null, pages: [] };
  // Giving up leaves `paging` non-null, to show that the list is incomplete. The next fetch starts from the first page.
  const giveUp = (reason: string, read: FilesResult = done): FilesResult => ({
    ...read,
    paging: { token: null, pages: 0, restarted: false },
    pages: [
      ...read.pages,
      rejectPage(`Not all the files of this URL: ${reason}`, deadLetterKey(queued) + FILES_SUFFIX, Buffer.from(url)),
    ],
  });
  if (answer instanceof Failure) {
    if (!isRefusal(answer)) {
      urlPoll.deferredErrors.push(answer);
      return { ...done, paging, due_at: now + RETRY_DELAY };
    }
    // The token may have expired while it waited for the next day's budget.
    if (paging?.token && !paging.restarted) return { ...done, paging: { token: null, pages: 0, restarted: true }, due_at: now };
    return giveUp(describe(answer));
  }

  const { request, document } = answer;
  const served = new Map([...groupBy(document.files, fileKey)].map(([name, files]) => [name, files.map(entryDigest)]));
  const { changed, before, after } = compare(known, served, Date.now());
  const times = new Map(changed);
  const reported_at = document.files.map((file) => times.get(fileKey(file)) ?? null);
  const repeats = reported_at.flatMap((at, index) => (at ? [] : [index]));
  const published: PublishedVersions[] = [{ url, versions: after.filter(({ key }) => times.has(key)), wants_files: false }];
  const pages = changed.length > 0 ? [rawPage('url_files', { request, url, repeats, reported_at, published }, answer)] : [];
  const read = { ...done, from: before, to: after, pages };
  const next = { token: document.next_page, pages: (paging?.pages ?? 0) + 1, restarted: paging?.restarted ?? false };
  if (next.token === null) return read;
  if (next.token !== paging?.token && next.pages < MAX_PAGES) return { ...read, paging: next, due_at: now };
  return giveUp(`its pages do not end after ${next.pages}`, read);
}

/**
 * Fetches one page of files for each URL. A URL with more pages stays due. The outcomes are written to the queue only after the
 * runner has saved the step.
 */
export async function* fetchFiles(urlPoll: UrlPoll, urls: QueuedUrl[]): AsyncGenerator<Step> {
  const { api, queue } = urlPoll;
  const ask = ({ url, paging }: QueuedUrl): Promise<Answer<FilesPage> | Failure> =>
    urlPoll.attempt(api.files({ url, page: paging?.token ?? undefined }, urlPoll.chargeBudget(1)));
  const results = await Promise.allSettled(urls.map(async (url) => readFiles(urlPoll, url, await ask(url))));
  const outcomes = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const changed = outcomes.filter(({ pages }) => pages.length > 0);
  if (changed.length > 0) {
    await queue.savePendingVersions(
      'file',
      changed.map(({ url_digest, known, from }) => ({ url_digest, from: known, to: from })),
    );
    yield urlPoll.step(changed.flatMap(({ pages }) => pages));
  }
  await queue.saveFileOutcomes(outcomes.map(({ known, pages, ...outcome }) => outcome));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}
