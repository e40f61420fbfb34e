import { createReadStream, createWriteStream, realpathSync, statSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { Option, type Command } from 'commander';
import { describe, errorCode, Failure } from '../../core/failure.js';
import { parseTimeSpec } from '../../core/time.js';
import { exportIndicators, type ExportFilter } from '../../intel/export.js';
import { EXPORT_TYPES } from '../../intel/formats/format.js';
import { FORMAT_NAMES, type FormatName } from '../../intel/formats/index.js';
import { enrichLog } from '../../intel/logs/enrich.js';
import { argument, commaList } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withTables } from '../context.js';

const READ_BYTES = 1_048_576;

/** Writes to `file`, or to the standard output. An existing file is replaced only once the new one is complete. */
async function writeOut(cli: Cli, parts: AsyncIterable<string | Buffer>, file = '-'): Promise<void> {
  if (file === '-') {
    return pipeline(parts, cli.host.stdout, { end: false }).catch((error: unknown) => {
      if (errorCode(error) !== 'EPIPE') throw error;
    });
  }
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) return pipeline(parts, createWriteStream(file));
  const target = existing ? realpathSync(file) : file;
  const unfinished = `${target}.${process.pid}.part`;
  try {
    await pipeline(parts, createWriteStream(unfinished, { flush: true, mode: existing?.mode }));
    await rename(unfinished, target);
  } catch (error) {
    await rm(unfinished, { force: true });
    throw error instanceof Failure ? error : new Failure('refused', `${file} was not written: ${describe(error)}`);
  }
}

function openLogFile(cli: Cli, file = '-'): AsyncIterable<Buffer> {
  if (file === '-' && !cli.host.stdin.isTTY) return cli.host.stdin;
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory() === false)
    return createReadStream(file, { highWaterMark: READ_BYTES });
  throw new Failure('usage', file === '-' ? 'There is no log to read' : `There is no file ${file}`, {
    remedy: 'Name a log file, or pipe one in.',
  });
}

interface EnrichOptions {
  field?: string[];
  format?: 'ndjson' | 'csv';
  header: boolean;
  onlyMatches?: boolean;
  includeInactive?: boolean;
  output?: string;
}

interface ExportOptions extends Pick<ExportFilter, 'family' | 'type' | 'since' | 'verdict'> {
  format: FormatName;
  includeInactive?: boolean;
  includePrivate?: boolean;
  output?: string;
}

function enrich(cli: Cli, file: string | undefined, options: EnrichOptions): Promise<void> {
  const named = /\.(?:([ct]sv)|ndjson|jsonl?)(?:\.gz)?$/i.exec(file ?? '');
  const { field: fields = [], format = named ? (named[1] ? 'csv' : 'ndjson') : undefined } = options;
  return withTables(cli, async ({ config, backends }) => {
    const counts = { matched: 0, unmatched: 0, unparsed: 0 };
    const enriching = {
      ...config.intel,
      fields,
      format,
      header: options.header,
      only_matches: options.onlyMatches,
      include_inactive: options.includeInactive,
    };
    await writeOut(cli, enrichLog(backends.database, openLogFile(cli, file), enriching, counts), options.output);
    const { matched, unmatched, unparsed } = counts;
    cli.say(`${matched + unmatched + unparsed} lines: ${matched} matched, ${unparsed} did not parse.`);
  });
}

export function addSiemCommands(program: Command, cli: Cli): void {
  const output = (): Option => new Option('-o, --output <file>', 'write there instead of to the standard output');
  const inactive = (): Option => new Option('--include-inactive', 'indicators that are no longer active too');

  program
    .command('enrich')
    .summary('add matches to a log')
    .description(
      'Write an NDJSON or CSV log back, with the hashes and URLs in it matched against the database. The cloud is not asked.',
    )
    .argument('[file]', 'the log; without it, the standard input')
    .option('--field <names>', 'search only these fields or columns, with commas between them', commaList)
    .addOption(
      new Option('--format <format>', "the log's format (default: told from its name or its start)").choices(['ndjson', 'csv']),
    )
    .option('--no-header', 'the first row of the CSV is an event')
    .option('--only-matches', 'leave out the lines that match nothing')
    .addOption(inactive())
    .addOption(output())
    .action((file: string | undefined, options: EnrichOptions) => enrich(cli, file, options));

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
    .addOption(inactive())
    .option('--include-private', "your Workers' findings too")
    .addOption(output())
    .action((options: ExportOptions) =>
      withTables(cli, ({ config, backends }) => {
        const filter = { ...options, include_inactive: options.includeInactive, include_private: options.includePrivate };
        return writeOut(cli, exportIndicators(backends.database, options.format, filter, config.intel), options.output);
      }),
    );
}
