// Node 20 takes about 1 µs for each field that an object literal adds after a leading spread: in `{ ...row, more }` it makes a new
// hidden class for every object. `{ ...null, ...row, more }` gives the same object up to 20 times as fast, so dist/ is rewritten to that.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { parseSync, Visitor } from 'rolldown/utils';

for (const name of readdirSync('dist', { recursive: true })) {
  if (!name.endsWith('.js') || name.startsWith('console')) continue;
  const code = readFileSync(`dist/${name}`, 'utf8');
  if (!/\{\s*(\.\.\.|\/)/.test(code)) continue;
  const cuts = [0];
  const ObjectExpression = ({ properties: [first, second] }) =>
    second && first.type === 'SpreadElement' && cuts.push(first.start);
  const { program, errors } = parseSync(name, code);
  if (errors.length > 0) throw new Error(`dist/${name} cannot be parsed: ${errors[0].message}`);
  new Visitor({ ObjectExpression }).visit(program);
  cuts.sort((a, b) => a - b);
  writeFileSync(`dist/${name}`, cuts.map((cut, index) => code.slice(cut, cuts[index + 1])).join('...null, '));
}
