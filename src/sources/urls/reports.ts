import { z } from 'zod';
import { UrlApi, URLS_PER_REQUEST } from '../../api/cloud/urls.js';
import { dayOf } from '../../core/calendar.js';
import { isFailure } from '../../core/failure.js';
import * as option from '../../core/options.js';
import { normaliseUrl } from '../../core/url.js';
import type { SourceType, StatusRow, Step } from '../source.js';
import { fetchFiles } from './fetch-files.js';
import { fetchReports } from './fetch-reports.js';
import { PROBE_URL, UrlPoll } from './url-poll.js';
import { limitUrlQueue, retryGivenUpUrls } from './queue-limit.js';
import { pruneUrlQueue, restoreUrlQueue, restoreVersions, retryUrl } from './queue-upkeep.js';
import { UrlQueue } from './url-queue.js';

function parseDomain(text: string): string {
  const name = text.trim().replace(/^\*?\./, '');
  const { host } = normaliseUrl(name);
  if (host === null || /[/*,@]|:\d+$/.test(name)) throw new Error('must be a domain alone, such as example.com');
  return host;
}

const domains = z
  .array(option.text.transform(option.parsedBy(parseDomain)))
  .max(1000)
  .default([]);
const watchedUrl = option.text
  .trim()
  .refine((text) => /^https?:/.test(normaliseUrl(text).url) && normaliseUrl(text).host !== null, 'must be an http or https URL');

const options = z
  .strictObject({
    schedule: option.schedule('* * * * *'),
    daily_budget: option
      .integer(0, 1_000_000_000)
      .default(10_000)
      .describe('Quota for a UTC day, over all replicas: one for each report, and each page of files.'),
    max_waiting: option
      .integer(1, 1_000_000_000)
      .default(1_000_000)
      .describe('The most notified URLs that wait for a report. Beyond it the oldest are given up, as a gap.'),
    max_wait: option
      .duration('1d', '3650d')
      .prefault('30d')
      .describe('How long a notified URL waits for its report before it is given up, as a gap.'),
    include_domains: domains.describe('If any are given, only URLs on them or on their subdomains get a report.'),
    exclude_domains: domains.describe('URLs on these or on their subdomains get none.'),
    watch: z
      .array(watchedUrl)
      .max(10_000)
      .default([])
      .describe('URLs to ask about whether they are notified or not, whatever the filters say.'),
    watch_interval: option.duration('1m', '365d').prefault('1d').describe('How often a watched URL is asked about.'),
    settle_time: option
      .duration('1s', '1d')
      .prefault('30m')
      .describe('A report that is fetched sooner than this after its analysis is fetched again.'),
    refresh_interval: option
      .duration('1m', '365d')
      .prefault('1d')
      .describe('How often an active malicious or suspicious URL is asked about.'),
    active_for: option
      .duration('1m', '3650d')
      .prefault('90d')
      .describe('How long after the service last saw it a URL is refreshed.'),
  })
  .describe('Fetches the reports and files of notified and watched URLs.');

const FILE_REQUESTS_AT_ONCE = 8;

async function* poll(urlPoll: UrlPoll): AsyncGenerator<Step> {
  const { cloud, queue, rules, deferredErrors } = urlPoll;
  await queue.prepare(rules, await cloud.askTime(urlPoll.signal));
  try {
    for (let left = await urlPoll.budgetLeft(); left > 0; left = await urlPoll.budgetLeft()) {
      // Files come first, because their URLs are known to be bad. If the files API keeps failing, reports go ahead instead.
      const needFiles =
        deferredErrors.length < FILE_REQUESTS_AT_ONCE
          ? await queue.dueForFiles(rules, cloud.now(), Math.min(left, FILE_REQUESTS_AT_ONCE))
          : [];
      const urls = needFiles.length > 0 ? [] : await queue.dueForReports(rules, cloud.now(), Math.min(left, URLS_PER_REQUEST));
      if (needFiles.length + urls.length === 0) break;
      yield* needFiles.length > 0 ? fetchFiles(urlPoll, needFiles) : fetchReports(urlPoll, urls);
    }
  } catch (error) {
    if (!isFailure(error, 'over_budget')) throw error;
  }
  yield urlPoll.step([]);
  if (deferredErrors[0]) throw deferredErrors[0];
}

/** Says how many URLs wait, and how much of the budget is spent, at `now` by the service's clock. */
async function backlogRow(queue: UrlQueue, budget: number, now: number): Promise<StatusRow> {
  const day = dayOf(now);
  const [waiting, spent] = [await queue.waiting(now), await queue.spent(day)];
  const overBudget = waiting > 0 && spent >= budget;
  const remedy = overBudget ? ' They go on at 00:00 UTC, or when daily_budget is raised.' : '';
  return {
    part: 'backlog',
    name: 'url_reports',
    state: overBudget ? 'warning' : 'ok',
    lag: waiting,
    detail: `${waiting} URLs wait; ${spent} of the budget of ${budget} is spent for ${day}.${remedy}`,
  };
}

export const urlReports: SourceType<z.infer<typeof options>> = {
  options,
  create(rules, context) {
    const cloud = context.cloud();
    const queue = new UrlQueue(context.database, context.account);
    return {
      schedule: rules.schedule,
      concurrency: 1,
      streams: ['all'],
      prefetch: false,
      pollAfterSinks: true,
      poll: (_stream, _cursor, signal) => poll(new UrlPoll(cloud, queue, rules, signal)),
      checks: {
        url_reports: async () => `example.com is ${(await new UrlApi(cloud).report(PROBE_URL)).document.classification}`,
      },
    };
  },
  async prune(context, configured) {
    const rules = configured ?? options.parse({});
    await pruneUrlQueue(context.database, rules);
    await limitUrlQueue(context, rules, configured !== undefined);
  },
  restore: (pages, { database }) => restoreVersions(database, pages),
  afterReplay: (rules, { database, account }) => restoreUrlQueue(database, account, rules ?? options.parse({})),
  retry: async (problem, { database }, rules) =>
    (await retryUrl(database, problem)) ?? retryGivenUpUrls(database, problem, rules),
  status: async ({ daily_budget }, context, [position]) => [
    await backlogRow(
      new UrlQueue(context.database, context.account),
      daily_budget,
      position ? position.getTime() / 1000 : context.cloud().now(),
    ),
  ],
};
