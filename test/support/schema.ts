import { KINDS } from '../../src/records/index.js';
import { schemaOf } from '../../src/views/schema.js';

/** The schema of the kinds that ship with threatweir. */
export const SCHEMA = schemaOf(KINDS);
