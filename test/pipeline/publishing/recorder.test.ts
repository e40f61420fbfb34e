import { expect, onTestFinished, test, vi } from 'vitest';
import { sum } from '../../../src/core/collections.js';
import { PostgresSink } from '../../../src/sinks/postgres.js';
import { deploy } from '../../support/deployment.js';

test('a large decision, such as closing the month of many customers, reaches Postgres in batches of the usual size', async () => {
  const { command, sql } = await deploy({});
  const write = vi.spyOn(PostgresSink.prototype, 'write');
  onTestFinished(() => write.mockRestore());
  const urls = Array.from({ length: 1500 }, (_, index) => `http://h${index}.example/${'p'.repeat(2000)}`);
  const { status, stderr } = await command(['allow', 'add', ...urls, '--reason', 'r'.repeat(2000)]);
  expect(status, stderr).toBe(0);
  expect(await sql('SELECT count(*) FROM threatweir.allow_decisions')).toEqual([{ count: 1500 }]);
  const sizes = write.mock.calls.map(([, lines]) => sum(lines.map(({ length }) => length)));
  expect(sum(sizes)).toBeGreaterThan(6_000_000);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(6_000_000);
});
