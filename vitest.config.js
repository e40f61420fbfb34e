import { defineConfig } from 'vitest/config';

// A file's suffix says where it runs. See docs/testing.md.
const project = (name, include, exclude = []) => ({
  test: {
    name,
    include,
    exclude,
    globalSetup: `test/support/setup-${name}.ts`,
    // A zone that is far from UTC and has daylight saving shows any use of local time.
    env: { TZ: 'America/St_Johns' },
    testTimeout: 300_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 90_000, interval: 100 } },
  },
});

// A measurement that borrows the tests' helpers.
const sizes = { test: { ...project('stack', []).test, name: 'sizes', include: ['bench/sizes.ts'] } };

// The fault campaigns have deadlines of their own, and print their reports as they go.
const campaign = (name, files, globalSetup) => ({
  test: {
    ...project(name, []).test,
    name,
    include: files.map((file) => `test/chaos/${file}.chaos.test.ts`),
    globalSetup,
    testTimeout: 0,
  },
});
const campaigns = [
  campaign('chaos-stack', ['stack', 'broken-builds'], 'test/support/setup-addresses.ts'),
  campaign('chaos-embedded', ['embedded']),
];

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      project('embedded', ['test/**/*.test.ts'], ['**/*.{stack,chaos}.test.ts']),
      project('stack', ['test/**/*.{both,stack}.test.ts']),
      sizes,
      ...campaigns,
    ],
  },
});
