import fc from 'fast-check';
import { expect, test } from 'vitest';
import { networksAround, networkWithout, readAddress, readAddressRange } from '../../src/core/address.js';
import { readListed, whyNotAllowed, whyRefused } from '../../src/sources/feeds/statement.js';
import { forAll } from '../support/property.js';

test.each([
  ['192.0.2.10', ['192.000.002.010', '192.0.2.10:443', '192.0.2.10/32', '0xC000020A', '0300.0.2.0xa', '[::FFFF:c000:20a]:80']],
  ['192.0.2.0/24', ['192.0.2.77/24', '192.0.2.0 / 24', '192.0.2.0/255.255.255.0', '::ffff:192.0.2.0/120']],
  ['2001:db8::1', ['2001:0DB8:0:0:0:0:0:0001', '[2001:db8::1]', '2001:db8::1%eth0', '2001:db8::1/128']],
  [undefined, ['192.0.2', '192.0.2.256', '1.2.3.4.5', '1700000000', '192.0.2.0/33', '192.0.2.0/255.0.255.0', '12:30:45', '']],
])('%s is the one form of its spellings', (form, spellings) => {
  expect(spellings.map(readAddress)).toEqual(spellings.map(() => form));
});

const octet = fc.integer({ min: 0, max: 255 });
const isIn = (networks, last) => networksAround(`192.0.2.${last}`).filter((one) => networks.includes(one)).length;

test('a range, and a network with a hole, come out as networks that have each of their addresses once', () =>
  forAll(octet, octet, octet, (a, b, probe) => {
    const [from, to] = [Math.min(a, b), Math.max(a, b)];
    const range = readAddressRange(`192.0.2.${from} - 192.0.2.${to}`);
    const isInside = from <= probe && probe <= to;
    expect([isIn(range, probe), isIn(networkWithout('192.0.2.0/24', range), probe)]).toEqual(isInside ? [1, 0] : [0, 1]);
  }));

test('what would block or silence the world is refused, and what the documentation uses is not', () => {
  const refusedAmong = (values, why) => values.filter((value) => why(readListed(value)[0]));
  const world = [
    'co.uk',
    'github.io',
    '10.1.2.3',
    '::ffff:127.0.0.1',
    '169.254.0.1',
    'fe80::1',
    '172.0.0.0/10',
    '8.0.0.0/8',
    '::/0',
    'hqqp://evil.example/',
  ];
  const fine = ['evil.example', 'evil.github.io', '192.0.2.0/24', '198.51.100.7', '2001:db8::/32'];
  expect(refusedAmong([...world, ...fine], whyRefused)).toEqual(world);
  const allowed = ['co.uk', '0.0.0.0/0', 'github.io', '10.0.0.0/8'];
  expect(refusedAmong(allowed, (one) => whyNotAllowed(one, false))).toEqual(['co.uk', '0.0.0.0/0']);
  expect(refusedAmong(allowed, (one) => whyNotAllowed(one, true))).toEqual(['co.uk', '0.0.0.0/0', 'github.io']);
  expect(['com', 'invoice.docx', 'Win32.Trojan.Alpha', 'printer.local'].flatMap(readListed)).toEqual([]);
});
