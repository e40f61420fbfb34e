// What `enrich` and `hunt` share: their options, and the report at the end.
import { InvalidArgumentError, Option, type Command } from 'commander';
import { MATCH_LEVELS, type MatchLevel } from '../../config/intel.js';
import { counted } from '../../core/plural.js';
import type { Known } from '../../logs/known/known.js';
import type { Matching } from '../../logs/match.js';
import { LOG_FORMATS } from '../../logs/readers/index.js';
import { summaryOf, warningsOf, type Warning } from '../../logs/report.js';
import type { Scanning, Tally } from '../../logs/scan.js';
import { commaList } from '../arguments.js';
import type { Cli } from '../cli.js';
import { printable } from '../printable.js';

export interface SearchOptions {
  field?: string[];
  urlFrom?: string[];
  match?: MatchLevel;
  header: boolean;
  includeInactive?: boolean;
  history?: boolean;
  strict?: boolean;
}

/** The history holds only indicators that are no longer active, so it includes those. */
export const includesInactive = ({ includeInactive, history }: SearchOptions): boolean => !!(includeInactive ?? history);

export function scanningOf(options: SearchOptions): Scanning & Matching {
  const { field: fields = [], urlFrom, match, header, strict } = options;
  return { fields, urlFrom, match, header, parsesAll: strict, include_inactive: includesInactive(options) };
}

export function warn(cli: Cli, warnings: Warning[]): Warning[] {
  for (const { text } of warnings) cli.say(`Warning: ${printable(text)}`);
  return warnings;
}

/** Ends a search with its summary, which is the last line whatever the exit status. */
export function conclude(
  cli: Cli,
  { held }: Known,
  tally: Tally,
  earlier: Warning[],
  { strict, field = [] }: SearchOptions,
): void {
  const { unparsed, inactive } = tally.counts;
  const warnings = [...earlier, ...warn(cli, warningsOf(tally, held, field))];
  if (inactive > 0)
    cli.say(`${counted(inactive, 'match was', 'matches were')} left out as inactive. --include-inactive takes them too.`);
  cli.say(summaryOf(tally));
  if (warnings.some(({ fails }) => fails) || (strict && warnings.length + unparsed > 0)) cli.exitStatus = 1;
}

function urlFields(text: string): string[] {
  const names = commaList(text);
  if (names.length >= 2) return names;
  throw new InvalidArgumentError("Give the host's field and then the path's, with a comma between them.");
}

export function withSearchOptions(command: Command, formatFlag: string): Command {
  return command
    .option('--field <names>', 'search only these fields or columns, with commas between them', commaList)
    .option('--url-from <host,path>', "the fields that hold a URL's host and path, if they are not recognised", urlFields)
    .addOption(new Option('--match <level>', 'how closely a URL must resemble a bad one (default: exact)').choices(MATCH_LEVELS))
    .addOption(new Option(`${formatFlag} <format>`, "the log's format (default: told from its start)").choices(LOG_FORMATS))
    .option('--no-header', 'the first row of the CSV is an event')
    .option('--include-inactive', 'match every indicator, however long it has been inactive')
    .option('--history', 'search the lake too, for hashes and URLs; implies --include-inactive')
    .option('--strict', 'parse every event, and exit 1 after any warning, or any event that did not parse');
}
