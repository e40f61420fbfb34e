import { expect, test } from 'vitest';
import { printTable } from '../../src/cli/output.js';
import { Terminal } from '../../src/cli/terminal.js';

function printed(columns, rows, format) {
  let text = '';
  printTable(new Terminal({ stdout: { write: (more) => (text += more) } }), { columns, rows }, format);
  return text;
}

test('in CSV, text stays text for a spreadsheet, and a negative number stays a number', () => {
  const cells = ['=1+1', '+1', '-x', '@a', 'a,b', 'say "hi"', 'two\nlines', -5, '-5.10', null];
  expect(printed(['a'], [cells], 'csv')).toBe(`a\n'=1+1,'+1,'-x,'@a,"a,b","say ""hi""","two\nlines",-5,-5.10,\n`);
});

test('JSON is an array of objects, with exact integers and no column lost', () => {
  expect(printed(['n', 'n', 'at'], [[2n ** 60n, 1, new Date(0)]], 'json')).toBe(
    '[\n  {"n":1152921504606846976,"n_2":1,"at":"1970-01-01T00:00:00.000Z"}\n]\n',
  );
  expect(JSON.parse(printed(['n'], [], 'json'))).toEqual([]);
});

test('a table is aligned, and passes no control codes to the terminal', () => {
  expect(
    printed(
      ['name', 'count'],
      [
        ['\x1b[2J\n', 7],
        ['longer name', 1000],
      ],
      'table',
    ),
  ).toBe('name         count\n\ufffd[2J             7\nlonger name   1000\n');
});
