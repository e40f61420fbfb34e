import { defineConfig } from 'vitest/config';

const project = (name, include, more) => ({
  test: {
    name,
    include,
    // A zone that is far from UTC and has daylight saving shows any use of local time.
    env: { TZ: 'America/St_Johns' },
    testTimeout: 300_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 90_000, interval: 100 } },
    ...more,
  },
});

// A worker runs one file after another in the same process, so it loads the code and opens a database only once.
const suite = (name, include, more) =>
  project(name, include, {
    globalSetup: `test/support/setup/${name}.ts`,
    setupFiles: 'test/support/setup/worker.ts',
    isolate: false,
    unstubEnvs: true,
    ...more,
  });

// The fault campaigns have deadlines of their own, and print their reports as they go.
const campaign = (name, files, globalSetup) =>
  project(
    name,
    files.map((file) => `test/chaos/${file}.chaos.test.ts`),
    { globalSetup, testTimeout: 0 },
  );

export default defineConfig({
  test: {
    // Tests spend much of their time waiting, so two cores keep more than two workers going.
    maxWorkers: 3,
    // A file's suffix says where it runs. See docs/testing.md.
    projects: [
      suite('embedded', ['test/**/*.test.ts'], { exclude: ['**/*.{long,long-embedded,stack,chaos,engine}.test.ts'] }),
      suite('long', ['test/**/*.{long,long-embedded}.test.ts'], { globalSetup: 'test/support/setup/embedded.ts' }),
      suite('stack', ['test/**/*.{both,long,stack}.test.ts']),
      project('engines', ['test/**/*.engine.test.ts'], { globalSetup: 'test/support/setup/engines.ts', testTimeout: 1_800_000 }),
      campaign('chaos-stack', ['stack', 'broken-builds'], 'test/support/setup/addresses.ts'),
      campaign('chaos-embedded', ['embedded']),
      // This one is a measurement, which borrows the tests' helpers.
      project('sizes', ['bench/sizes.ts'], { globalSetup: 'test/support/setup/addresses.ts' }),
    ],
  },
});
