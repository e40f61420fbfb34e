import { Option, type Command } from 'commander';
import type { z } from 'zod';
import { problemsOf } from '../../api/document.js';
import { readFields } from '../../api/fields.js';
import { downloadedFile, notification } from '../../api/cloud/url-documents.js';
import { UrlApi } from '../../api/cloud/urls.js';
import { Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import { readValue } from '../../intel/value.js';
import { openCloud } from '../../pipeline/polling/open-sources.js';
import { verdictOf } from '../../records/verdict.js';
import type { Cli } from '../cli.js';
import { readSettings } from '../context.js';
import { formatOption, printRows, type Printing } from '../output.js';

const SHARING_WARNING =
  'This asks the cloud directly, which costs quota. With cloud.private: false, the cloud may share the URL with third parties.';

const MAX_PAGES = 1000;

type Rows = Record<string, unknown>[];

/** Makes an action that prints what `ask` finds: the `brief` columns in a table, and all of them in the other formats. */
function queryAction<Options>(
  cli: Cli,
  brief: string[],
  ask: (api: UrlApi, url: string, options: Options) => Promise<Rows>,
): (this: Command) => Promise<void> {
  return async function () {
    const { config, log } = readSettings(cli);
    const options = this.opts<Options & Printing>();
    if (readValue(this.args[0] ?? '')?.maybeSeveral)
      throw new Failure('usage', 'This looks like several values', { remedy: 'Give one URL, with its spaces written as %20.' });
    const cloud = openCloud(config, { log }, 'url');
    const rows = await ask(new UrlApi(cloud), this.args[0] ?? '', options).finally(() => cloud.close());
    printRows(cli, options.format === 'table' || !rows[0] ? brief : Object.keys(rows[0]), rows, options.format);
  };
}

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
  const add = (name: string, summary: string): Command =>
    url.command(name).summary(summary).description(`${summary}. ${SHARING_WARNING}`).addOption(formatOption());

  add('report', "Show a URL's report; all of it with --format json")
    .argument('<url>', 'http or https')
    .action(
      queryAction(
        cli,
        ['url', 'verdict', 'reason', 'threat_level', 'threat_name', 'categories', 'last_seen'],
        async (api, asked) => {
          const { document } = await api.report(asked);
          return [{ url: asked, verdict: verdictOf(document.classification), ...document }];
        },
      ),
    );

  add('files', 'List the files that a URL served')
    .argument('<url>', 'http or https')
    .option('--last-analysis', 'only those of its latest analysis')
    .addOption(
      new Option('--verdict <verdict>', 'only those with this verdict').choices(['malicious', 'suspicious', 'known', 'unknown']),
    )
    .action(
      queryAction<{ lastAnalysis?: boolean; verdict?: string }>(
        cli,
        ['sha1', 'verdict', 'threat_name', 'sample_type', 'sample_size', 'last_download'],
        async (api, asked, options) => {
          const query = { url: asked, last_analysis: options.lastAnalysis, classification: options.verdict?.toUpperCase() };
          const files = await allPages(cli, downloadedFile, (page) =>
            api.files({ ...query, page }).then(({ document }) => [document.files, document.next_page]),
          );
          return files.map((file) => ({ ...file, verdict: verdictOf(file.classification) }));
        },
      ),
    );

  add('latest', 'List the URLs that were analysed in the last hour').action(
    queryAction(cli, ['analysis_time', 'analysis_id', 'availability_status', 'url'], (api) =>
      allPages(cli, notification, (page) =>
        api.notifications({ page }).then(({ document }) => [document.urls, document.next_page]),
      ),
    ),
  );
}
