import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { migrate } from '../../backends/database/migrate.js';
import { errorCode, Failure } from '../../core/failure.js';
import { packagePath } from '../../core/package.js';
import { ownToken } from '../../server/own-token.js';
import type { Cli } from '../cli.js';
import { readSettings, withBackends } from '../context.js';
import { schemaOf } from '../../views/schema.js';

function writeStarterConfig(file: string, overwrite: boolean): void {
  mkdirSync(dirname(file), { recursive: true });
  try {
    writeFileSync(file, readFileSync(packagePath('examples/starter.yaml')), { flag: overwrite ? 'w' : 'wx', mode: 0o600 });
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
    throw new Failure('refused', `${file} exists already`, {
      remedy: 'Name another file with --config, or replace it with --force.',
    });
  }
}

export function addSetupCommands(program: Command, cli: Cli): void {
  program
    .command('init')
    .summary('write a config file to start from')
    .description('Write a commented config file, under the name that --config gives.')
    .option('--force', 'replace the file if it exists', false)
    .action(({ force }: { force: boolean }) => {
      const { config: file } = cli.globalOptions();
      writeStarterConfig(file, force);
      cli.print(
        `Wrote ${file}. Set CLOUD_URL, CLOUD_USER and CLOUD_PASSWORD, choose your families, and run \`threatweir doctor\`.`,
      );
    });

  program
    .command('migrate')
    .summary('bring the database up to date')
    .description('Apply the pending migrations, and do nothing else. `run` does this too.')
    .action(() =>
      withBackends(readSettings(cli), async ({ backends, catalog }) => {
        const applied = await migrate(backends.database, schemaOf(catalog.kinds));
        cli.print(applied.length > 0 ? `Applied ${applied.join(', ')}.` : 'The database is up to date.');
      }),
    );

  program
    .command('token')
    .summary("print the server's API token")
    .description('Print the token that `run` makes in data_dir when the config has no server.api_tokens. It has every scope.')
    .action(async () => {
      const token = await ownToken(readSettings(cli).config);
      if (!token)
        throw new Failure('usage', 'The server takes only the tokens of server.api_tokens', { remedy: 'Use one of those.' });
      cli.print(token);
    });
}
