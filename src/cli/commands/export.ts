import { Option, type Command } from 'commander';
import { type ExportFilter, EXPORT_TYPES, MAX_LIST_LIMIT } from '../../config/export-filter.js';
import { parseTimeSpec } from '../../core/time.js';
import { exportChanges } from '../../outputs/export/changes.js';
import { exportIndicators, Shortfall } from '../../outputs/export/export.js';
import { checkNames } from '../../intel/names.js';
import { StoreWriter } from '../../intel/store/writer.js';
import { parseCursor } from '../../intel/findings/list.js';
import { FORMAT_NAMES, type FormatName } from '../../outputs/formats/index.js';
import { argument, commaList, textLine, wholeNumber } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withTables, type Context } from '../context.js';
import { outputOption, writeOut } from '../write-out.js';

interface ExportOptions extends Pick<ExportFilter, 'family' | 'actor' | 'type' | 'since' | 'verdict'> {
  format: FormatName;
  after?: number;
  limit?: number;
  includeInactive?: boolean;
  includePrivate?: boolean;
  output?: string;
}

/** An actor's name may hold a comma, so it is not split as families are. */
const addActor = (name: string, earlier: string[] = []): string[] => [...earlier, textLine(name)];

async function writeExport(cli: Cli, { config, backends: { database } }: Context, options: ExportOptions): Promise<void> {
  const { format, after, output } = options;
  const filter = { ...options, include_inactive: options.includeInactive, include_private: options.includePrivate };
  await checkNames(database, filter);
  const store = new StoreWriter(database, config.intel);
  if (after === undefined) {
    const shortfall = new Shortfall();
    await writeOut(cli, exportIndicators(database, store, format, filter, config.intel, shortfall), output);
    for (const [reason, count] of shortfall.omitted) cli.say(`Left out for ${count} of the indicators: ${reason}`);
    if (shortfall.isCut) cli.say(`The list was cut at its limit of ${options.limit}. It has the newest entries.`);
    return;
  }
  const state = await store.catchUp();
  await writeOut(cli, exportChanges(database, state, format, after, filter, true), output);
  cli.say(`Next time, give --after ${state.last_seq}`);
}

export function addExportCommand(program: Command, cli: Cli): void {
  program
    .command('export')
    .summary('write the indicators in a format that other tools read')
    .description('Write the active malicious and suspicious indicators. See docs/siem.md.')
    .addOption(new Option('--format <format>', 'what to write').choices(FORMAT_NAMES).makeOptionMandatory())
    .option('--family <names>', 'only these families or CVEs, with commas between them', commaList)
    .option('--actor <name>', 'only this actor; repeat it for several', addActor)
    .addOption(
      new Option('--type <type>', 'only these (default: all; for splunk file, suricata sha256, edl url, and rpz domain)').choices(
        EXPORT_TYPES,
      ),
    )
    .option('--since <time>', 'only those that a source has seen since then', argument(parseTimeSpec))
    .option(
      '--after <cursor>',
      'only what has changed since the export that gave this cursor; start with 0',
      argument(parseCursor),
    )
    .addOption(new Option('--verdict <verdict>', 'only those with this verdict').choices(['malicious', 'suspicious']))
    .option('--limit <entries>', 'for a list: at most this many entries, the newest', wholeNumber(1, MAX_LIST_LIMIT))
    .option('--include-inactive', 'indicators that are no longer active too')
    .option('--include-private', 'private indicators too, such as those that only your Workers know')
    .addOption(outputOption())
    .action((options: ExportOptions) => withTables(cli, (context) => writeExport(cli, context, options)));
}
