import type { Command } from 'commander';
import { chunks, upTo } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { parseTimeSpec, resolveTime, type TimeSpec } from '../../core/time.js';
import { FLAGGED_COLUMNS, flaggedLater, lookUp, lookupResult, MAX_LOOKUPS, type LookupResult } from '../../intel/lookup.js';
import { changeAllowList, type AllowChange } from '../../intel/allow.js';
import { describeReach, shortReaches } from '../../intel/reach.js';
import { sightingsSince } from '../../pipeline/retention.js';
import { MAX_RELATED } from '../../views/evidence.js';
import { argument, authorOption, endOf, expiry, readValues, textLine, wholeNumber } from '../arguments.js';
import type { Cli } from '../cli.js';
import { openHistory, withPublisher, withTables } from '../context.js';
import { formatOption, printRows, type Format, type Printing } from '../output.js';

function noteOf(result: LookupResult): string {
  const { error, allowed, urls, near, counts, verdict, history, searched_since, match, domain, ip } = result;
  const listed = (some: typeof urls): string => some.map(({ url }) => url).join(' ');
  if (allowed) return `Allowed by ${allowed.author}: ${allowed.reason}`;
  if (match === 'within' || (match && result.url)) return `${result.url ? 'On' : 'Within'} ${domain ?? ip}.`;
  if (history) return 'From the history in the lake.';
  if (searched_since && near.length === 0) return `Searched back to ${searched_since}.`;
  if (counts) return `Files: ${counts.files}. URLs: ${counts.urls}. Domains: ${counts.domains}. Addresses: ${counts.ips}.`;
  if (near.length > 0) return `Near to bad URLs: ${listed(near)}`;
  return error ?? (verdict === null && urls.length > 0 ? `Bad URLs on it: ${listed(urls)}` : '');
}

function printFamily(cli: Cli, { first_seen, last_seen, files, urls }: LookupResult): void {
  cli.print(`\nFirst seen ${first_seen}, last seen ${last_seen}. The latest files:`);
  printRows(cli, ['sha1', 'sha256', 'verdict', 'threat_name'], files, 'table');
  if (urls.length === 0) return;
  cli.print('\nThe latest URLs that served its files:');
  printRows(cli, ['url', 'verdict', 'active'], urls, 'table');
}

function printResults(cli: Cli, results: LookupResult[], format: Format): void {
  if (format === 'json') return printRows(cli, Object.keys(lookupResult.shape) as (keyof LookupResult)[], results, format);
  const rows = results.map((result) => ({
    ...result,
    families: [...result.families, ...result.cves].join(', '),
    sources: result.sources.join(', '),
    note: noteOf(result),
  }));
  printRows(cli, ['query', 'type', 'found', 'verdict', 'active', 'families', 'sources', 'last_seen', 'note'], rows, format);
  const [only] = results;
  if (format !== 'table' || results.length > 1 || !only?.found) return;
  if (only.counts) printFamily(cli, only);
  if (only.evidence.length === 0) return;
  cli.print();
  const columns = ['source', 'origin', 'verdict', 'superseded', 'threat_name', 'first_seen', 'last_seen', 'count'] as const;
  printRows(cli, only.history ? [...columns, 'history'] : [...columns], only.evidence, format);
}

function addAllowCommands(allow: Command, cli: Cli): void {
  const columns = ['type', 'value', 'author', 'reason', 'decided_at', 'expires_at'] as const;
  const change = (action: AllowChange['action'], summary: string): Command =>
    allow
      .command(action)
      .description(summary)
      .argument('[values...]', 'hashes, URLs, domains, addresses or networks; without any, one a line from the standard input')
      .addOption(authorOption())
      .addOption(formatOption())
      .action(async (operands: string[], options: Omit<AllowChange, 'action'> & Printing) => {
        const values = await readValues(cli, operands);
        await withPublisher(cli, async (services) => {
          const { decisions, unknown } = await changeAllowList(services, values, { ...options, action });
          printRows(cli, [...columns], decisions, options.format);
          for (const value of unknown)
            cli.say(`Nothing is held on ${value}, so allowing it changes nothing yet. If it is mistyped, use \`allow remove\`.`);
        });
      });
  change('add', 'allow values: a file by any one of its hashes, and a domain with its subdomains')
    .requiredOption('--reason <text>', 'why it is no threat', textLine)
    .option('--expires <time>', 'a date, or a length of time such as 30d (default: never)', (text) => endOf(expiry(text)));
  change('remove', 'take them off the list').option('--reason <text>', 'why', textLine);
  allow
    .command('list')
    .description("list the entries that are in force, an operator's before a feed's")
    .option('--limit <rows>', 'the most to list', wholeNumber(1, 1_000_000), 100_000)
    .addOption(formatOption())
    .action(({ format, limit }: Printing & { limit: number }) =>
      withTables(cli, async ({ backends }) => {
        const select = `SELECT * FROM threatweir.allow_list
          ORDER BY author NOT IN (SELECT author FROM threatweir.allow_decisions), decided_at, value LIMIT $1`;
        const { results, more } = await upTo(limit, (most) => backends.database.query(select, [most]));
        printRows(cli, [...columns], results, format);
        if (more) cli.say(`These are the first ${limit}. Raise --limit for more.`);
      }),
    );
}

export function addLookupCommands(program: Command, cli: Cli): void {
  program
    .command('lookup')
    .summary('show what is known of hashes, URLs, hosts and families')
    .description(
      'Show what the database holds on hashes, URLs, hosts, addresses, networks, families and CVEs; all of it with --format json. The cloud is not asked. Exits 2 if a value is none of those.',
    )
    .argument('[values...]', 'as they were pasted, defanged too; without any, one a line from the standard input')
    .option('--history', 'search the lake too, for the events that retention has deleted')
    .addOption(formatOption())
    .action(async (operands: string[], { format, ...options }: Printing & { history?: boolean }) => {
      const values = await readValues(cli, operands);
      await withTables(cli, async (context) => {
        const { config, backends } = context;
        const history = options.history ? await openHistory(context) : undefined;
        const results: LookupResult[] = [];
        for (const some of chunks(values, MAX_LOOKUPS))
          results.push(
            ...(await lookUp(backends.database, some, { active_for: config.intel.active_for, private: true, history })),
          );
        printResults(cli, results, format);
        const isCited = (since: Date): boolean => results.some(({ searched_since }) => searched_since === since.toISOString());
        const retained = await sightingsSince(backends.database);
        if (retained && isCited(retained))
          cli.say(
            `What was not found was searched for back to ${retained.toISOString()}, because of retention. --history searches the lake for hashes and URLs.`,
          );
        for (const reach of await shortReaches(backends.database, config.intel.active_for))
          if (isCited(reach.since)) cli.say(describeReach(reach));
        for (const { query, more } of results)
          if (more) cli.say(`${String(query)}: only the first ${MAX_RELATED} are listed of its ${more.join(' and ')}.`);
        const invalid = results.filter(({ error }) => error);
        if (invalid[0]) throw new Failure('usage', `${invalid.length} of the values could not be looked up. ${invalid[0].error}`);
      });
    });

  program
    .command('flagged-later')
    .description('list the files that your Workers saw before a feed listed them')
    .option('--since <time>', 'only those flagged since then', argument(parseTimeSpec))
    .option('--limit <rows>', 'the most to list', wholeNumber(1, 1_000_000), 1000)
    .addOption(formatOption())
    .action(({ since = { at: 0 }, limit, format }: Printing & { since?: TimeSpec; limit: number }) =>
      withTables(cli, async ({ backends }) => {
        const from = resolveTime(since, Date.now() / 1000);
        const { results: rows, more } = await upTo(limit, (most) => flaggedLater(backends.database, from, most));
        printRows(cli, FLAGGED_COLUMNS, rows, format);
        if (more) cli.say(`These are the latest ${limit}. Raise --limit for more.`);
      }),
    );

  addAllowCommands(program.command('allow').description('keep false positives out of matches and exports'), cli);
}
