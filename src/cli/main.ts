#!/usr/bin/env node
import nodeModule from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { Command, CommanderError, Option } from 'commander';
import { describe, errorCode, isFailure } from '../core/failure.js';
import { LOG_LEVELS } from '../core/log.js';
import { VERSION } from '../core/package.js';
import { redact } from '../core/secrets.js';
import { addCommands } from './groups.js';
import { say } from './terminal.js';

// By itself V8 lets a heap grow to four times what is live in it, on a machine that has the memory.
setFlagsFromString('--heap-growing-percent=50');

const program = new Command('threatweir')
  .description('Threat-intelligence ingestion: everything lands once, and what could not be fetched is on record.')
  .version(VERSION)
  .addOption(new Option('-c, --config <file>', 'the config file').default('threatweir.yaml').env('THREATWEIR_CONFIG'))
  .addOption(new Option('--log-level <level>', 'overrides log_level of the config').choices(LOG_LEVELS))
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', '\nNew here? Run `threatweir demo`.\nExit status: 0 done, 1 failed, 2 bad usage or configuration.')
  .exitOverride();

// A reader such as `head` may stop listening.
process.stdout.on('error', (error) => {
  if (errorCode(error) !== 'EPIPE') throw error;
});
process.on('uncaughtException', (error) => {
  say(`threatweir: ${redact(error.stack ?? describe(error))}`);
  process.exit(1);
});

try {
  // Node 22 and later can keep what they compile for the next start.
  (nodeModule as { enableCompileCache?: () => unknown }).enableCompileCache?.();
  await addCommands(program, program.parseOptions(process.argv.slice(2)).operands[0]);
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    say(`threatweir: ${redact(describe(error))}`);
    process.exitCode = isFailure(error, 'usage') ? 2 : 1;
  }
}

// A connection that hangs in an outage must not keep a finished command alive.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
