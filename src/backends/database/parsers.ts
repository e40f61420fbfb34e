import { exactInteger, parseJson } from '../../core/json.js';

const asText = (text: string): string => text;

/** Parsers by Postgres type id, for the types that the pg and PGlite drivers read differently, lossily or slowly. */
export const PARSERS: Record<number, (text: string) => unknown> = {
  /* bytea */ 17: (text) => Buffer.from(text.slice(2), 'hex'),
  /* bigint */ 20: exactInteger,
  /* json */ 114: parseJson,
  /* jsonb */ 3802: parseJson,
  /* date */ 1082: asText,
  /* timestamp */ 1114: asText,
  /* interval */ 1186: asText,
};
