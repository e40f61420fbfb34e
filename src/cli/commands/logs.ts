import { createReadStream, statSync } from 'node:fs';
import { Option, type Command } from 'commander';
import { MATCH_LEVELS, type MatchLevel } from '../../config/intel.js';
import { Failure } from '../../core/failure.js';
import { enrichLog } from '../../logs/enrich.js';
import { READ_BYTES } from '../../logs/input.js';
import { LOG_FORMATS, type LogFormatName } from '../../logs/readers/index.js';
import { count, summaryOf, warningsOf, type Warning } from '../../logs/report.js';
import { MOST_ADDED, scanLog, type Scanning, type Tally } from '../../logs/scan.js';
import { describeReach, shortReaches } from '../../intel/reach.js';
import { storeWarnings } from '../../monitoring/store-warnings.js';
import { sightingsSince } from '../../pipeline/retention.js';
import { commaList } from '../arguments.js';
import type { Cli } from '../cli.js';
import { openHistory, withTables, type Context } from '../context.js';
import { formatOption, printRows, type Printing } from '../output.js';
import { printable } from '../printable.js';
import { progressBar } from '../terminal.js';
import { outputOption, writeOut } from '../write-out.js';

interface SearchOptions {
  field?: string[];
  match?: MatchLevel;
  header: boolean;
  includeInactive?: boolean;
  history?: boolean;
  strict?: boolean;
}

interface EnrichOptions extends SearchOptions {
  format?: LogFormatName;
  onlyMatches?: boolean;
  output?: string;
}

interface HuntOptions extends SearchOptions, Printing {
  logFormat?: LogFormatName;
}

/** The history holds only indicators that are no longer active, so it includes those. */
const includesInactive = ({ includeInactive, history }: SearchOptions): boolean => !!(includeInactive ?? history);

async function scanningOf(context: Context, options: SearchOptions, format?: LogFormatName): Promise<Omit<Scanning, 'held'>> {
  const { active_for, tlp } = context.config.intel;
  const { field: fields = [], match, header } = options;
  const history = options.history ? await openHistory(context) : undefined;
  return { active_for, tlp, fields, match, header, include_inactive: includesInactive(options), format, history };
}

/** Says what the search will not cover, and resolves to the warnings among that. */
async function sayLimits(cli: Cli, context: Context, options: SearchOptions, isHunt = false): Promise<Warning[]> {
  const since = await sightingsSince(context.backends.database);
  if (since && !options.history)
    cli.say(`This search goes back to ${since.toISOString()}, because of retention. --history searches the lake too.`);
  for (const reach of await shortReaches(context.backends.database, context.config.intel.active_for))
    cli.say(describeReach(reach));
  return warn(cli, await storeWarnings(context, isHunt || includesInactive(options), !!(since && options.history)));
}

function warn(cli: Cli, warnings: Warning[]): Warning[] {
  for (const { text } of warnings) cli.say(`Warning: ${printable(text)}`);
  return warnings;
}

/** Ends a search with its summary, which is the last line whatever the exit status. */
function conclude(cli: Cli, tally: Tally, earlier: Warning[], { strict, field = [] }: SearchOptions, hasFailed = false): void {
  const { unparsed, inactive } = tally.counts;
  const warnings = [...earlier, ...warn(cli, warningsOf(tally, field))];
  if (inactive > 0)
    cli.say(`${count(inactive, 'match was', 'matches were')} left out as inactive. --include-inactive takes them too.`);
  cli.say(summaryOf(tally));
  if (hasFailed || warnings.some(({ fails }) => fails) || (strict && warnings.length + unparsed > 0)) cli.exitStatus = 1;
}

function openLogFile(cli: Cli, file = '-'): AsyncIterable<Buffer> {
  if (file === '-' && !cli.host.stdin.isTTY) return cli.host.stdin;
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory() === false)
    return createReadStream(file, { highWaterMark: READ_BYTES });
  throw new Failure('usage', file === '-' ? 'There is no log to read' : `There is no file ${file}`, {
    remedy: 'Name a log file, or pipe one in. `threatweir hunt` searches folders.',
  });
}

function enrich(cli: Cli, file: string | undefined, options: EnrichOptions): Promise<void> {
  return withTables(cli, async (context) => {
    // These come first, because a log on a pipe may never end.
    const warnings = await sayLimits(cli, context, options);
    const scanning = { ...(await scanningOf(context, options, options.format)), requireColumns: true };
    const { batches, tally } = scanLog(context.backends.database, openLogFile(cli, file), scanning, file);
    await writeOut(cli, enrichLog(batches, options.onlyMatches), options.output);
    const { matchedUnparsed, crowded } = tally.counts;
    const unmarked = [
      matchedUnparsed > 0 &&
        `There is a match in ${matchedUnparsed} of the events that did not parse, which are written unchanged.`,
      crowded > 0 && `${count(crowded, 'event has', 'events have')} more matches than the ${MOST_ADDED} that are added.`,
    ].flatMap((text) => (text ? { text: `${text} \`threatweir hunt\` lists them.` } : []));
    warnings.push(...warn(cli, unmarked));
    conclude(cli, tally, warnings, options);
  });
}

function huntIn(cli: Cli, paths: string[], options: HuntOptions): Promise<void> {
  return withTables(cli, async (context) => {
    const { hunt, MAX_HUNT_ROWS } = await import('../../logs/hunt.js');
    const warnings = await sayLimits(cli, context, options, true);
    const scanning = await scanningOf(context, options, options.logFormat);
    const showProgress = (done: number): void => cli.showProgress(`Hunting ${progressBar(done)}`);
    const found = await hunt(context.backends.database, paths, scanning, showProgress).finally(() => cli.showProgress(''));
    const { rows, tally, files, unreadable, isCutShort } = found;
    const columns = ['file', 'line', 'time', 'field', 'indicator', 'match', 'verdict', 'active', 'families', 'value'] as const;
    printRows(cli, options.history ? [...columns, 'history'] : columns, rows, options.format);
    for (const [path, reason] of unreadable) cli.say(printable(`${path} could not be read: ${reason}`));
    if (isCutShort) cli.say(`Only ${MAX_HUNT_ROWS} matches are listed. Search fewer files at once.`);
    if (files === 0) cli.say('There is no file to search in those paths.');
    cli.say(`Files: ${files} found, ${unreadable.size} could not be read.`);
    conclude(cli, tally, warnings, options, unreadable.size > 0 || isCutShort || files === 0);
  });
}

function withSearchOptions(command: Command, formatFlag: string): Command {
  return command
    .option('--field <names>', 'search only these fields or columns, with commas between them', commaList)
    .addOption(new Option('--match <level>', 'how closely a URL must resemble a bad one (default: exact)').choices(MATCH_LEVELS))
    .addOption(new Option(`${formatFlag} <format>`, "the log's format (default: told from its start)").choices(LOG_FORMATS))
    .option('--no-header', 'the first row of the CSV is an event')
    .option('--include-inactive', 'match every indicator, however long it has been inactive')
    .option('--history', 'search the lake too, for what retention has deleted; implies --include-inactive')
    .option('--strict', 'exit 1 after any warning, or any event that did not parse');
}

export function addLogCommands(program: Command, cli: Cli): void {
  withSearchOptions(program.command('enrich'), '--format')
    .summary('add matches to a log')
    .description(
      'Write a log back in its own format, with its hashes, URLs, domains and addresses matched against the database. See docs/logs.md.',
    )
    .argument('[file]', 'the log; without it, the standard input')
    .option('--only-matches', 'leave out the events that match nothing')
    .addOption(outputOption())
    .action((file: string | undefined, options: EnrichOptions) => enrich(cli, file, options));

  withSearchOptions(program.command('hunt'), '--log-format')
    .summary('list the matches in files and folders of logs')
    .description(
      'Search logs, gzipped or not, and print a row for each match. Exits 1 if anything went unsearched. See docs/logs.md.',
    )
    .argument('<paths...>', 'files, and folders with all that is below them')
    .addOption(formatOption())
    .action((paths: string[], options: HuntOptions) => huntIn(cli, paths, options));
}
