import { z } from 'zod';
import { UrlApi, URLS_PER_REQUEST } from '../api/urls.js';
import { dayOf } from '../core/calendar.js';
import { isFailure } from '../core/failure.js';
import * as option from '../core/options.js';
import { normaliseUrl } from '../core/url.js';
import type { SourceType, Step } from './source.js';
import { HARMLESS_URL, UrlAsker, type FollowUpRules } from './url-asker.js';
import { fetchFiles } from './url-fetch-files.js';
import { fetchReports } from './url-fetch-reports.js';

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

const options = z.strictObject({
  schedule: option.schedule('* * * * *'),
  daily_budget: option
    .integer(0, 1_000_000_000)
    .default(10_000)
    .describe('Quota for a UTC day, over all replicas: one for each report, and each page of files.'),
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
});

export const defaultRules = (): FollowUpRules => options.parse({});

const FILE_REQUESTS_AT_ONCE = 8;

async function* poll(asker: UrlAsker): AsyncGenerator<Step> {
  const { cloud, queue, rules, setbacks } = asker;
  await queue.prepare(rules, await cloud.askTime(asker.signal));
  try {
    for (let left = await asker.budgetLeft(); left > 0; left = await asker.budgetLeft()) {
      // Files come first, being of URLs that are known to be bad; but if their API is failing, reports must not wait for it.
      const bad =
        setbacks.length < FILE_REQUESTS_AT_ONCE
          ? await queue.dueForFiles(rules, cloud.now(), Math.min(left, FILE_REQUESTS_AT_ONCE))
          : [];
      const urls = bad.length > 0 ? [] : await queue.dueForReports(rules, cloud.now(), Math.min(left, URLS_PER_REQUEST));
      if (bad.length + urls.length === 0) break;
      yield* bad.length > 0 ? fetchFiles(asker, bad) : fetchReports(asker, urls);
    }
  } catch (error) {
    if (!isFailure(error, 'over_budget')) throw error;
  }
  yield asker.step([]);
  if (setbacks[0]) throw setbacks[0];
}

export const urlReports: SourceType<z.infer<typeof options>> = {
  options,
  create(rules, context) {
    const cloud = context.cloud();
    const { urlQueue } = context;
    return {
      schedule: rules.schedule,
      concurrency: 1,
      streams: ['all'],
      inLockstep: true,
      followsSinks: true,
      poll: (_stream, _cursor, signal) => poll(new UrlAsker(cloud, urlQueue, rules, signal)),
      checks: {
        url_reports: async () => `example.com is ${(await new UrlApi(cloud).report(HARMLESS_URL)).document.classification}`,
      },
      async backlog(position = cloud.now()) {
        const day = dayOf(position);
        const [waiting, spent] = [await urlQueue.waiting(position), await urlQueue.spent(day)];
        const stalled = waiting > 0 && spent >= rules.daily_budget;
        const remedy = stalled ? ' They go on at 00:00 UTC, or when daily_budget is raised.' : '';
        return {
          waiting,
          stalled,
          detail: `${waiting} URLs wait; ${spent} of the budget of ${rules.daily_budget} is spent for ${day}.${remedy}`,
        };
      },
    };
  },
};
