import { Option, type Command } from 'commander';
import { parseTimeSpec } from '../../core/time.js';
import { exportIndicators, type ExportFilter } from '../../intel/export.js';
import { EXPORT_TYPES } from '../../intel/formats/format.js';
import { FORMAT_NAMES, type FormatName } from '../../intel/formats/index.js';
import { argument, commaList } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withTables } from '../context.js';
import { outputOption, writeOut } from '../write-out.js';

interface ExportOptions extends Pick<ExportFilter, 'family' | 'type' | 'since' | 'verdict'> {
  format: FormatName;
  includeInactive?: boolean;
  includePrivate?: boolean;
  output?: string;
}

export function addExportCommand(program: Command, cli: Cli): void {
  program
    .command('export')
    .summary('write the indicators in a format that other tools read')
    .description('Write the active malicious and suspicious indicators. See docs/siem.md.')
    .addOption(new Option('--format <format>', 'what to write').choices(FORMAT_NAMES).makeOptionMandatory())
    .option('--family <names>', 'only these families or CVEs, with commas between them', commaList)
    .addOption(
      new Option('--type <type>', 'only these (default: all; for splunk file, and for suricata sha256)').choices(EXPORT_TYPES),
    )
    .option('--since <time>', 'only those that the service has seen since then', argument(parseTimeSpec))
    .addOption(new Option('--verdict <verdict>', 'only those with this verdict').choices(['malicious', 'suspicious']))
    .option('--include-inactive', 'indicators that are no longer active too')
    .option('--include-private', "your Workers' findings too")
    .addOption(outputOption())
    .action((options: ExportOptions) =>
      withTables(cli, ({ config, backends }) => {
        const filter = { ...options, include_inactive: options.includeInactive, include_private: options.includePrivate };
        return writeOut(cli, exportIndicators(backends.database, options.format, filter, config.intel), options.output);
      }),
    );
}
