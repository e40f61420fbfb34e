import type { Answer } from '../api/document.js';
import type { FilesPage } from '../api/url-documents.js';
import { describe, Failure } from '../core/failure.js';
import { digest } from '../records/kind.js';
import { rawPage, rejectPage, type RawPage } from '../records/page.js';
import type { Step } from './source.js';
import { entryDigest, isRefusal, occasionOf, OF_FILES, POSTPONEMENT, textOf, type UrlAsker } from './url-asker.js';
import type { FilesOutcome, QueuedUrl } from './url-queue.js';

/** Of 1,000 files each. Tokens that go in a circle must not eat the budget. */
const MAX_PAGES = 100;

type Read = FilesOutcome & { pages: RawPage[] };

function readFiles(asker: UrlAsker, queued: QueuedUrl, answer: Answer<FilesPage> | Failure): Read {
  const { url, url_digest, file_digests, paging } = queued;
  const now = asker.cloud.now();
  const done = { url_digest, file_digests, paging: null, due_at: null, pages: [] };
  // The paging that stays behind shows that the end was not reached. It reads like a fresh start.
  const giveUp = (reason: string, read: Read = done): Read => ({
    ...read,
    paging: { token: null, pages: 0, restarted: false },
    pages: [
      ...read.pages,
      rejectPage(`Not all the files of this URL: ${reason}`, occasionOf(queued) + OF_FILES, Buffer.from(url)),
    ],
  });
  if (answer instanceof Failure) {
    if (!isRefusal(answer)) {
      asker.setbacks.push(answer);
      return { ...done, paging, due_at: now + POSTPONEMENT };
    }
    // The token may have expired while it waited for the next day's budget.
    if (paging?.token && !paging.restarted) return { ...done, paging: { token: null, pages: 0, restarted: true }, due_at: now };
    return giveUp(describe(answer));
  }

  const { request, body, document } = answer;
  const digests = { ...file_digests };
  const repeats = document.files.flatMap((file, index) => {
    const name = digest(textOf(file, 'sha1').toLowerCase()).slice(0, 16);
    digests[name] = entryDigest(file);
    return file_digests[name] === digests[name] ? [index] : [];
  });
  const read = {
    ...done,
    file_digests: digests,
    pages: repeats.length < document.files.length ? [rawPage('url_files', { request, url, repeats }, body)] : [],
  };
  const next = { token: document.next_page, pages: (paging?.pages ?? 0) + 1, restarted: paging?.restarted ?? false };
  if (next.token === null) return read;
  if (next.token !== paging?.token && next.pages < MAX_PAGES) return { ...read, paging: next, due_at: now };
  return giveUp(`its pages do not end after ${next.pages}`, read);
}

/** Fetches one page for each URL. One that has more stays due. The queue learns of the step once it is saved. */
export async function* fetchFiles(asker: UrlAsker, urls: QueuedUrl[]): AsyncGenerator<Step> {
  const { api, queue } = asker;
  const ask = ({ url, paging }: QueuedUrl): Promise<Answer<FilesPage> | Failure> =>
    asker.attempt(api.files({ url, page: paging?.token ?? undefined }, asker.paying(1)));
  const results = await Promise.allSettled(urls.map(async (url) => readFiles(asker, url, await ask(url))));
  const outcomes = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const changed = outcomes.filter(({ pages }) => pages.length > 0);
  if (changed.length > 0) {
    await queue.forget(
      'files',
      changed.map(({ url_digest }) => url_digest),
    );
    yield asker.step(changed.flatMap(({ pages }) => pages));
  }
  await queue.settleFiles(outcomes.map(({ pages, ...outcome }) => outcome));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}
