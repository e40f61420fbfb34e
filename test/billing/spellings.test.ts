import { expect, test } from 'vitest';
import { fileNames } from '../../src/billing/file-names.js';
import { readDay, readDecimal, readSignedDecimal } from '../../src/billing/spellings.js';
import { cardOf } from '../support/billing.js';

test.each([
  ['5E-7', '0.0000005'],
  ['1.0e-05', '0.00001'],
  ['1.23456789012345678E-1', '0.123456789012345678'],
  ['1E+9', '1000000000'],
  ['1.50', '1.50'],
  ['.5', '0.5'],
  ['+5.', '5'],
  ['1,200.50', '1200.50'],
  ['1,200,000', '1200000'],
  ['1 200', '1200'],
  ['1_000_000', '1000000'],
])('the number %s is %s', (text, wanted) => {
  expect([readDecimal(text), readSignedDecimal(`-${text.replace('+5', '5')}`)]).toEqual([wanted, `-${wanted}`]);
});

test.each([
  ['1,200', 'ambiguous'],
  ['1.200,50', 'ambiguous'],
  ['5E-19', '18 digits'],
  ['1e99', '18 digits'],
  ['1e999999999', '18 digits'],
  ['--1', 'no minus'],
  ['$5', 'unit'],
  ['1 2', 'plain number'],
  ['', 'plain number'],
])('the number "%s" is refused', (text, reason) => {
  expect(() => readSignedDecimal(text)).toThrow(reason);
});

test.each([
  ...['2026-01-31', '2026/01/31', '2026.1.31', '20260131', '2026-Jan-31', '2026-01-31T00:00:00.000Z', '2026-01-31 00:00:00'],
  ...['31 Jan 2026', '31-JAN-2026', '31st January 2026', 'Jan 31, 2026', 'Jan. 31 2026', '31/01/2026', '1/31/2026', '31.01.2026'],
])('the date %s is read', (text) => {
  expect(readDay(text)).toBe('2026-01-31');
});

test('a date that has two readings, or none, is refused', () => {
  expect(() => readDay('01/02/2026')).toThrow('ambiguous: it may be 2026-02-01 or 2026-01-02');
  expect([readDay('05/05/2026'), readDay('1 Sept 2026')]).toEqual(['2026-05-05', '2026-09-01']);
  for (const text of ['31/01/26', '30 Feb 2026', '31 Ju 2026', '2026-31-01', '2026-01-31T12:00:00Z', '2026-01', '46053'])
    expect(() => readDay(text), text).toThrow('must be a date');
});

test('a card as people write it is the same as a clean one', () => {
  const card = (currency, price, per, to, percent, address, size) =>
    cardOf(`{ currency: ${currency}, bytes_per_gb: ${size}, prices: [{ product: workers, per: ${per}, price: ${price}, to: ${to} }],
      customers: [{ name: A, tasks: [bank], tax: { name: VAT, percent: ${percent} }, address: ${address} }] }`);
  expect(card('usd', '5E-7', 'Tasks', '31 Jan 2026', '7.7%', '"1 Road\\n\\nTown\\n"', '1e9')).toEqual(
    card('USD', '0.0000005', 'task', '2026-01-31', '7.7', '[1 Road, Town]', '1000000000'),
  );
});

test.each([
  [
    'prices: [{product: P, price: "1,200"}]',
    'prices[0].price: must be a plain number such as 1200, 0.25 or 5E-7. A comma is ambiguous',
  ],
  ['prices: [{product: P, price: 1, from: 01/02/2026}]', 'prices[0].from: must be a date'],
  ['prices: [{product: workers, price: 1}]', 'must be task, file or GB for the product workers'],
  ['prices: [{product: P, per: task, price: 1}]', 'query or GB for any other'],
  ['prices: [{product: workers, per: GB, price: 1}, {product: Workers, per: GB, price: 2}]', 'two prices on one day'],
  ['prices: [{product: P, price: 1, included: 2.500}]', 'prices[0].included: is ambiguous: write 2500 for thousands'],
  ['prices: [{product: P, per: GB, tiers: [{up_to: 10.240, price: 1}, {price: 1}]}]', 'tiers[0].up_to: is ambiguous'],
  ['prices: [{product: P, price: 1, included: 2.5}]', 'must be whole numbers'],
  ['customers: [{name: A, users: [a], minimum_fee: 1.500}]', 'customers[0].minimum_fee: is ambiguous'],
  ['prices: [{product: TCA-0101, price: 1}, {product: tca-0101, price: 2}]', 'two prices on one day'],
  ['customers: [{name: A}]', 'must name a user'],
  ['customers: [{name: A, users: [a], tax: {name: VAT, percent: 120}}]', 'from 0 to 100'],
  ['customers: [{name: A, users: [a], tax: {name: VAT, percent: many}}]', 'plain number'],
  ['customers: [{name: A, tasks: [x]}, {name: B, tasks: [{label: x}]}]', 'label=x are assigned twice'],
  ['customers: [{name: A, tasks: [{custom_data: {a: 1, b: 2}}]}]', 'one key and its value'],
])('a card with %s is refused', (text, reason) => {
  expect(() => cardOf(`currency: USD\n${text}`)).toThrow(reason);
});

test('a point is a decimal point where nothing else makes sense', () => {
  const { prices, customers } = cardOf(`{ currency: KWD, customers: [{ name: A, users: [a], minimum_fee: 1.500 }],
    prices: [{ product: P, per: GB, included: 0.500, tiers: [{ up_to: 1.1250, price: 1.005 }, { price: 1 }] }] }`);
  expect([prices[0].included, prices[0].tiers[0], customers[0].minimum_fee]).toEqual([
    '0.500',
    { up_to: '1.1250', price: '1.005' },
    '1.500',
  ]);
});

test('no two customers get one file, on any file system, and no name leaves the directory', () => {
  const customers = [
    'Example Bank',
    '../../etc/passwd',
    'A/B',
    'A B',
    'a b',
    'Å',
    'A\u030a',
    'CON',
    '...',
    '***',
    '𠮷'.repeat(100),
    '𠮷'.repeat(99),
  ];
  const names = [...fileNames('2026-01', customers).values()];
  expect(names[0]).toBe('2026-01-Example-Bank');
  expect(new Set(names.map((name) => name.normalize().toLowerCase())).size).toBe(customers.length);
  expect(names.filter((name) => !/^2026-01-[\p{L}\p{N}_-]+$/u.test(name) || Buffer.byteLength(name) > 240)).toEqual([]);
});
