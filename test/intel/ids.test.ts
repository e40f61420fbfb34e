import fc from 'fast-check';
import { v5 } from 'uuid';
import { expect, test } from 'vitest';
import { uuidOf } from '../../src/intel/indicator.js';
import { forAll } from '../support/property.js';

test('an id is the version 5 UUID that another implementation makes of the name', () =>
  forAll(fc.string({ unit: 'binary' }), (name) => {
    expect(uuidOf(name)).toBe(v5(Buffer.from(name), 'b1c0a3de-5f0e-4c53-9a5b-7d2f6e81c4a9'));
  }));
