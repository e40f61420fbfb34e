import { expect, test } from 'vitest';
import { errorCode } from '../../src/core/failure.js';
import { freshDatabase, open } from '../support/backends.js';
import { switchedLine } from '../support/network.js';

const rejection = (work) => work.then(expect.unreachable, (error) => error);
const outage = { code: 'unavailable', retryable: true, cause: expect.any(Error) };

test('a connection that is lost during a statement is an outage', async () => {
  const settings = await freshDatabase();
  const line = await switchedLine(settings.postgres.url);
  const { database } = await open({ ...settings, postgres: { url: line.url } });
  expect(await rejection(database.transaction((sql) => (line.down(), sql.query('SELECT 1'))))).toMatchObject(outage);
});

test('a refused connection has no SQLSTATE that a sink could blame on its rows', async () => {
  const settings = await freshDatabase();
  const { database } = await open({ ...settings, postgres: { url: `${settings.postgres.url}?options=-c%20work_mem%3Dx` } });
  const error = await rejection(database.query('SELECT 1'));
  expect([error.cause.code, errorCode(error)]).toEqual(['22023', '']);
});
