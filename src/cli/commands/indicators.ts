import { InvalidArgumentError, Option, type Command } from 'commander';
import { groupBy, upTo } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { counted } from '../../core/plural.js';
import { readTextFile, readTextStream } from '../../core/text-file.js';
import { isoTime } from '../../core/time.js';
import { quoted } from '../../core/value.js';
import {
  addIndicators,
  importIndicators,
  type Added,
  type AddOptions,
  type ListingServices,
} from '../../operations/indicators/add.js';
import { describeSources, listIndicators, type ListFilter } from '../../operations/indicators/list.js';
import { removeIndicators, removeSource, type RemoveOptions } from '../../operations/indicators/remove.js';
import { readTlp, strictest, TLPS, type Tlp } from '../../records/marking.js';
import { SUBJECT_TYPES, type SubjectType } from '../../records/sighting.js';
import { readDocument } from '../../sources/feeds/formats/list.js';
import type { Reading, Unusable } from '../../sources/feeds/statement.js';
import { authorOption, commaList, expiry, readValues, textLine, wholeNumber } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withPublisher, withTables } from '../context.js';
import { formatOption, printRows, type Format, type Printing } from '../output.js';

const MAX_FILE_BYTES = 256_000_000;

/** How many rows a table shows of what was taken, and of what was not. */
const SHOWN = { taken: 50, others: 100 };

const NOUNS: Record<SubjectType, [string, string]> = {
  file: ['file', 'files'],
  url: ['URL', 'URLs'],
  domain: ['domain', 'domains'],
  ip: ['address', 'addresses'],
};

function marking(text: string): Tlp {
  const tlp = readTlp(text);
  if (tlp) return tlp;
  throw new InvalidArgumentError(`It must be one of ${TLPS.join(', ')}.`);
}

export async function readIndicatorFile(cli: Cli, file: string, column: string | undefined, outcome: string): Promise<Reading> {
  const { stdin } = cli.host;
  const name = file === '-' ? 'The standard input' : file;
  const text =
    file === '-'
      ? await readTextStream(name, stdin, MAX_FILE_BYTES, true)
      : readTextFile(
          file,
          MAX_FILE_BYTES,
          'Give the path of a list, a CSV file or a STIX bundle, or - for the standard input.',
          true,
        );
  try {
    return readDocument(text, { column });
  } catch (cause) {
    if (!(cause instanceof Failure)) throw cause;
    throw new Failure('usage', `${name} ${outcome}. ${cause.message}`, { remedy: cause.details.remedy, cause });
  }
}

function summaryOf({ taken, counts, refused }: Added, unusable: Unusable[], isDryRun: boolean): string {
  const byType = groupBy(taken, ({ type }) => type);
  const types = SUBJECT_TYPES.flatMap((type) => (byType.has(type) ? counted(byType.get(type)?.length ?? 0, ...NOUNS[type]) : []));
  const changes = `${counts.new} new, ${counts.changed} changed, ${counts.unchanged} unchanged`;
  return [
    `${isDryRun ? 'Would take' : 'Took'} ${types.length > 0 ? `${types.join(', ')}: ${changes}` : 'nothing'}.`,
    counts.removed > 0 && `${isDryRun ? 'Would remove' : 'Removed'} ${counts.removed} that the bundle revokes or replaces.`,
    unusable.length > 0 && `Could not use ${unusable.length}.`,
    refused.length > 0 && `Refused ${refused.length}.`,
    isDryRun && 'This was a dry run, and nothing was changed.',
  ]
    .filter(Boolean)
    .join(' ');
}

function report(cli: Cli, added: Added, unusable: Unusable[], options: AddOptions & { format: Format; dryRun?: boolean }): void {
  const { taken, refused, allowed } = added;
  const [now, isTable] = [Date.now() / 1000, options.format === 'table'];
  const isExpired = ({ expires_at = Infinity }: (typeof taken)[number]): boolean => expires_at <= now;
  const problems = [
    ...unusable.map((one) => ({ ...one, outcome: 'unusable' })),
    ...refused.map((one) => ({ ...one, outcome: 'refused' })),
  ].sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
  const rows = [
    ...(isTable ? taken.slice(0, SHOWN.taken) : taken).map((statement) => {
      const { line = null, type, value, expires_at = 0 } = statement;
      const tlp = strictest(statement.tlp, options.tlp);
      const notes = [
        tlp && `TLP:${tlp}.`,
        (options.private ?? statement.isPrivate) && 'Private.',
        isExpired(statement) && `It expired at ${isoTime(expires_at)}.`,
        allowed.has(value) && 'It is on the allow-list.',
      ];
      return { line, outcome: 'taken', type, value, note: notes.filter(Boolean).join(' ') };
    }),
    ...(isTable ? problems.slice(0, SHOWN.others) : problems).map(({ line = null, outcome, text, reason }) => {
      return { line, outcome, type: null, value: text.slice(0, 200), note: `${reason}.` };
    }),
  ];
  const columns = ['outcome', 'type', 'value', 'note'] as const;
  if (rows.length > 0 || !isTable)
    printRows(cli, rows.some(({ line }) => line) || !isTable ? ['line', ...columns] : columns, rows, options.format);
  const [hidden, expired] = [taken.length + problems.length - rows.length, taken.filter(isExpired).length];
  if (hidden > 0) cli.say(`${counted(hidden, 'more row is', 'more rows are')} not shown. --format csv prints them all.`);
  cli[isTable ? 'print' : 'say'](summaryOf(added, unusable, !!options.dryRun));
  if (expired > 0) cli.say(`${counted(expired, 'value has', 'values have')} already expired, and will not be active.`);
  if (allowed.size > 0) {
    const examples = [...allowed].slice(0, 10).map(quoted).join(', ') + (allowed.size > 10 ? ' and more' : '');
    cli.say(`${counted(allowed.size, 'value is', 'values are')} on the allow-list, and will not be active: ${examples}.`);
  }
}

function withListingOptions(command: Command): Command {
  return command
    .requiredOption('--source <name>', 'who says so, such as the name of an advisory')
    .addOption(new Option('--verdict <verdict>', 'how bad they are').choices(['malicious', 'suspicious']).default('malicious'))
    .option('--family <names>', 'their malware families or CVEs', commaList)
    .option('--expires <time>', 'a date, or a length of time such as 30d (default: never)', expiry)
    .option('--tlp <marking>', `${TLPS.join(', ')}; RED makes them private (default: intel.tlp)`, marking)
    .option('--private', "treat them as your Workers' data is treated")
    .option('--reason <text>', 'why they are listed', textLine)
    .addOption(authorOption())
    .addOption(formatOption());
}

export function addIndicatorCommands(program: Command, cli: Cli): void {
  const indicators = program.command('indicators').description('add, import, remove and list your own indicators');
  const VALUES = 'hashes, URLs, domains, addresses or ranges, defanged too; without any, one a line from the standard input';

  withListingOptions(
    indicators.command('add').description('add values: all of them, or none').argument('[values...]', VALUES),
  ).action(async (operands: string[], options: AddOptions & Printing) => {
    const values = await readValues(cli, operands);
    await withPublisher(cli, async (services) => report(cli, await addIndicators(services, values, options), [], options));
  });

  withListingOptions(indicators.command('import'))
    .summary('add the values in a list, or in CSV, JSON, STIX or MISP')
    .description(
      'Add the values in a list, a CSV or JSON file, a STIX bundle or a MISP event, and say what was not taken. Exits 1 if it takes nothing.',
    )
    .argument('<file>', 'its path, or - for the standard input')
    .option('--column <columns>', 'the column to read, by name, number or JSON path; commas separate several', textLine)
    .option('--dry-run', 'show what would be taken, and change nothing')
    .action(async (file: string, options: AddOptions & Printing & { column?: string; dryRun?: boolean }) => {
      const reading = await readIndicatorFile(cli, file, options.column, 'was not imported');
      await (options.dryRun ? withTables : withPublisher)(cli, async (services: ListingServices) => {
        const added = await importIndicators(services, reading, options);
        report(cli, added, reading.unusable, options);
        if (added.taken.length + added.counts.removed === 0) cli.exitStatus = 1;
      });
    });

  indicators
    .command('remove')
    .description("take values off one source's list: all of them, or none")
    .argument('[values...]', VALUES)
    .requiredOption('--source <name>', 'the source that lists them')
    .option('--all', 'remove all that the source lists, which may be a feed')
    .option('--reason <text>', 'why', textLine)
    .addOption(authorOption())
    .action(async (operands: string[], { all, ...options }: RemoveOptions & { all?: boolean }) => {
      if (all && operands.length > 0) throw new Failure('usage', 'Give either values or --all');
      const values = all ? [] : await readValues(cli, operands);
      await withPublisher(cli, async (services) => {
        const { removed, remaining } = all
          ? { removed: await removeSource(services, options), remaining: [] }
          : await removeIndicators(services, values, options);
        cli.print(`Removed ${counted(removed, 'listing')} of ${quoted(options.source)}.`);
        for (const { given, sources } of remaining) cli.say(`${quoted(given)} is still listed by ${sources.join(', ')}.`);
      });
    });

  indicators
    .command('list')
    .description("list what operators and feeds have listed and is in force: operators' listings first, and the latest first")
    .option('--source <name>', "only this source's")
    .addOption(new Option('--type <type>', 'only those of this type').choices(SUBJECT_TYPES))
    .option('--family <name>', 'only those of this family or CVE')
    .option('--limit <rows>', 'the most to list', wholeNumber(1, 1_000_000), 1000)
    .addOption(formatOption())
    .action(({ limit, format, ...filter }: ListFilter & Printing & { limit: number }) =>
      withTables(cli, async ({ backends: { database } }) => {
        const { results, more } = await upTo(limit, (most) => listIndicators(database, filter, most));
        const columns = [
          'source',
          'type',
          'value',
          'verdict',
          'families',
          'tlp',
          'private',
          'listed_at',
          'expires_at',
          'author',
          'reason',
        ];
        const rows =
          format === 'json' ? results : results.map((row) => ({ ...row, families: (row.families as string[]).join(', ') }));
        printRows<Record<string, unknown>>(
          cli,
          format === 'table' ? columns : [...columns, 'sha256', 'md5', 'entry'],
          rows,
          format,
        );
        if (more) cli.say(`These are the first ${limit}. Raise --limit for more.`);
        if (results.length === 0) cli.say(`No listing matches. ${await describeSources(database)}`);
      }),
    );
}
