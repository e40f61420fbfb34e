// Runs the fault campaigns: npm run chaos -- [--faults N] [--seed N] [--only PART]
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';

const vitest = (project, file) => [
  process.execPath,
  'node_modules/vitest/vitest.mjs',
  ...['run', '--project', project, `test/chaos/${file}.chaos.test.ts`, '--disable-console-intercept'],
];

// In a mount namespace of its own, a user may mount the small disk that is to fill up.
const UNSHARE = ['unshare', '--map-root-user', '--mount'];

// One after the other, since the first restarts the stack.
const PARTS = {
  stack: vitest('chaos-stack', 'stack'),
  embedded: [...UNSHARE, ...vitest('chaos-embedded', 'embedded')],
  'broken-builds': vitest('chaos-stack', 'broken-builds'),
};

function wholeNumber(text) {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

const program = new Command('npm run chaos --')
  .option(
    '--faults <number>',
    'at least this many on the stack, and a tenth as many more on the embedded backends',
    wholeNumber,
    0,
  )
  .option('--seed <number>', 'fixes the data, and the order and sizes of the faults', wholeNumber, randomInt(1_000_000))
  .addOption(new Option('--only <part>', 'run one part').choices(Object.keys(PARTS)))
  .parse();
const { faults, seed, only } = program.opts();
const parts = only ? [only] : Object.keys(PARTS);

const env = { ...process.env, CHAOS_FAULTS: faults, CHAOS_SEED: seed };
const succeeds = ([command, ...args]) => spawnSync(command, args, { env, stdio: 'inherit' }).status === 0;

if (parts.includes('embedded') && !succeeds([...UNSHARE, 'true']))
  program.error(
    `The full disk needs Linux, and user namespaces: \`${UNSHARE.join(' ')} true\` fails here. --only runs another part.`,
  );

const failed = parts.filter((part) => !succeeds(PARTS[part]));
if (failed.length > 0)
  program.error(`Failed: ${failed.join(', ')}. To repeat: npm run chaos -- --faults ${faults} --seed ${seed}`);
