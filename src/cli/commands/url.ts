import { Option, type Command } from 'commander';
import type { z } from 'zod';
import { problemsOf } from '../../api/document.js';
import { readFields } from '../../api/fields.js';
import { downloadedFile, notification } from '../../api/cloud/url-documents.js';
import { UrlApi } from '../../api/cloud/urls.js';
import { Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import { readValue } from '../../core/value.js';
import { openCloud } from '../../pipeline/polling/open-sources.js';
import { verdictOf } from '../../records/verdict.js';
import type { Cli } from '../cli.js';
import { readSettings } from '../context.js';
import { formatOption, printRows, type Printing } from '../output.js';

const SHARING_WARNING =
  'This asks the cloud directly, which costs quota. With cloud.private: false, the cloud may share the URL with third parties.';

const MAX_PAGES = 1000;

type Ask = (
  api: UrlApi,
  url: string,
  options: { lastAnalysis?: boolean; verdict?: string },
) => Promise<Record<string, unknown>[]>;

/** The columns of each command's table. The other formats have all the columns. */
const BRIEF = {
  report: ['url', 'verdict', 'reason', 'threat_level', 'threat_name', 'categories', 'last_seen'],
  files: ['sha1', 'verdict', 'threat_name', 'sample_type', 'sample_size', 'last_download'],
  latest: ['analysis_time', 'analysis_id', 'availability_status', 'url'],
};

async function allPages<Entry>(
  cli: Cli,
  schema: z.ZodType<Entry>,
  get: (page?: string) => Promise<[Json[], string | null]>,
): Promise<Entry[]> {
  const found: Entry[] = [];
  for (let count = 0, page: string | null | undefined; page !== null; count++) {
    if (count === MAX_PAGES) throw new Failure('too_large', `The answer has more than ${MAX_PAGES} pages`);
    let entries: Json[];
    [entries, page] = await get(page);
    for (const { data, dropped = [], error } of entries.map((entry) => readFields(schema, entry))) {
      for (const { field, reason } of dropped) cli.say(`A bad field is left out: ${field}: ${reason}`);
      if (error) {
        cli.say(`An invalid entry is left out: ${problemsOf(error)}`);
        cli.exitStatus = 1;
      } else found.push(data);
    }
  }
  return found;
}

export function addUrlCommands(program: Command, cli: Cli): void {
  const url = program.command('url').summary('ask the cloud about URLs').description(`Ask about URLs. ${SHARING_WARNING}`);

  /** Adds a command that prints what `ask` finds. */
  function add(name: keyof typeof BRIEF, summary: string, ask: Ask): Command {
    const command = url.command(name).summary(summary).description(`${summary}. ${SHARING_WARNING}`).addOption(formatOption());
    return command.action(async () => {
      const { config, log } = readSettings(cli);
      const { format, ...options } = command.opts<Printing>();
      const [asked = ''] = command.args;
      if (readValue(asked)?.maybeSeveral)
        throw new Failure('usage', 'This looks like several values', { remedy: 'Give one URL, with its spaces written as %20.' });
      const cloud = openCloud(config, { log }, 'url');
      const rows = await ask(new UrlApi(cloud), asked, options).finally(() => cloud.close());
      printRows(cli, format === 'table' || !rows[0] ? BRIEF[name] : Object.keys(rows[0]), rows, format);
    });
  }

  add('report', "Show a URL's report; all of it with --format json", async (api, asked) => {
    const { document } = await api.report(asked);
    return [{ url: asked, verdict: verdictOf(document.classification), ...document }];
  }).argument('<url>', 'http or https');

  add('files', 'List the files that a URL served', async (api, asked, options) => {
    const query = { url: asked, last_analysis: options.lastAnalysis, classification: options.verdict?.toUpperCase() };
    const files = await allPages(cli, downloadedFile, (page) =>
      api.files({ ...query, page }).then(({ document }) => [document.files, document.next_page]),
    );
    return files.map((file) => ({ ...file, verdict: verdictOf(file.classification) }));
  })
    .argument('<url>', 'http or https')
    .option('--last-analysis', 'only those of its latest analysis')
    .addOption(
      new Option('--verdict <verdict>', 'only those with this verdict').choices(['malicious', 'suspicious', 'known', 'unknown']),
    );

  add('latest', 'List the URLs that were analysed in the last hour', (api) =>
    allPages(cli, notification, (page) =>
      api.notifications({ page }).then(({ document }) => [document.urls, document.next_page]),
    ),
  );
}
