import { Command, CommanderError, Option } from 'commander';
import type { Catalog } from '../config/catalog.js';
import { explain, isBug, isFailure, stackOf } from '../core/failure.js';
import { LOG_LEVELS } from '../core/log.js';
import { VERSION } from '../core/package.js';
import { Cli, type GlobalOptions } from './cli.js';
import { addCommands } from './groups.js';
import type { Host, Output } from './host.js';
import { printableLines } from './printable.js';

const DEFAULT_HELP_WIDTH = 80;

const helpWidth = ({ isTTY, columns }: Output): number => (isTTY ? columns : undefined) ?? DEFAULT_HELP_WIDTH;

/** The root command with the global options, and as yet without subcommands. */
export function createProgram({ stdout, stderr }: Host): Command {
  return new Command('threatweir')
    .description('Threat-intelligence ingestion: everything lands once, and what could not be fetched is on record.')
    .version(VERSION)
    .addOption(new Option('-c, --config <file>', 'the config file').default('threatweir.yaml').env('THREATWEIR_CONFIG'))
    .addOption(new Option('--log-level <level>', 'overrides log_level of the config').choices(LOG_LEVELS))
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => void stdout.write(text),
      writeErr: (text) => void stderr.write(printableLines(text)),
      getOutHelpWidth: () => helpWidth(stdout),
      getErrHelpWidth: () => helpWidth(stderr),
    })
    .addHelpText('after', '\nNew here? Run `threatweir demo`.\nExit status: 0 done, 1 failed, 2 bad usage or configuration.')
    .exitOverride();
}

/** Runs the command that `args` name, and resolves to its exit status. It never rejects: an error is printed instead. */
export async function runCommand(args: string[], host: Host, catalog?: Catalog): Promise<number> {
  const program = createProgram(host);
  const cli = new Cli(host, () => program.opts<GlobalOptions>(), catalog);
  try {
    await addCommands(program, cli, program.parseOptions(args).operands[0]);
    await program.parseAsync(args, { from: 'user' });
    return cli.exitStatus;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    cli.say(`threatweir: ${explain(error)}`);
    if (isBug(error)) cli.say(stackOf(error));
    return isFailure(error, 'usage') ? 2 : 1;
  }
}
