import { expect, test } from 'vitest';
import { free } from '../../src/core/free.js';

test('a large buffer is emptied, and one that shares its memory with others is left alone', () => {
  const [own, shared, pooled] = [Buffer.alloc(100_000), Buffer.alloc(100_000, 'a'), Buffer.from('small')];
  free([own, shared.subarray(1), pooled]);
  expect([own.length, shared.toString(), pooled.toString()]).toEqual([0, 'a'.repeat(100_000), 'small']);
});
