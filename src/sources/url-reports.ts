import { z } from 'zod';
import { UrlApi } from '../api/urls.js';
import * as option from '../core/options.js';
import { isoTime } from '../core/time.js';
import { normaliseUrl } from '../core/url.js';
import type { SourceType } from './source.js';
import { FollowUp } from './url-follow-up.js';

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
      poll: (_stream, _cursor, signal) => new FollowUp(cloud, urlQueue, rules, signal).poll(),
      checks: {
        url_reports: async () =>
          `example.com is ${(await new UrlApi(cloud).report('http://example.com/')).document.classification}`,
      },
      async backlog(position = cloud.now()) {
        const day = isoTime(position).slice(0, 10);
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
