// Mirrors a table's current metadata file to the Glue Data Catalog, which is the only catalog that Athena takes.
import {
  CreateDatabaseCommand,
  CreateTableCommand,
  GetTableCommand,
  GlueClient,
  UpdateTableCommand,
  type TableInput,
} from '@aws-sdk/client-glue';
import { awsSettings } from '../../backends/objects/s3.js';
import type { Config } from '../../config/index.js';
import { describe, Failure, isProgrammingError } from '../../core/failure.js';
import { latestVersion, type Table } from '../../sinks/lake/iceberg/table.js';

/** Glue has Hive's names for the types. */
const HIVE_TYPES: Record<string, string> = { long: 'bigint', timestamptz: 'timestamp' };

/** Marks the Glue tables that may be overwritten. */
const OWNER = 'threatweir';

function unless(name: string): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof Error && error.name === name) return undefined;
    throw error;
  };
}

function inputOf({ kind, state, metadataLocation }: Table, parameters?: Record<string, string>): TableInput {
  const Columns = state.schemas.at(-1)?.fields.map(({ id, name, type }) => ({
    Name: name,
    Type: HIVE_TYPES[type] ?? type,
    Parameters: { 'iceberg.field.id': String(id), 'iceberg.field.optional': 'true', 'iceberg.field.current': 'true' },
  }));
  return {
    Name: kind.name,
    Owner: OWNER,
    TableType: 'EXTERNAL_TABLE',
    Parameters: { ...parameters, table_type: 'ICEBERG', metadata_location: metadataLocation },
    StorageDescriptor: { Location: state.location, Columns },
  };
}

async function mirror(client: GlueClient, DatabaseName: string, table: Table): Promise<void> {
  const { Table: held } =
    (await client.send(new GetTableCommand({ DatabaseName, Name: table.kind.name })).catch(unless('EntityNotFoundException'))) ??
    {};
  if (!held) {
    const create = (): Promise<unknown> => client.send(new CreateTableCommand({ DatabaseName, TableInput: inputOf(table) }));
    if (await create().catch(unless('EntityNotFoundException'))) return;
    await client
      .send(new CreateDatabaseCommand({ DatabaseInput: { Name: DatabaseName } }))
      .catch(unless('AlreadyExistsException'));
    return void (await create());
  }
  if (held.Owner !== OWNER || held.StorageDescriptor?.Location !== table.state.location) {
    throw new Failure('refused', `Glue has a table ${DatabaseName}.${table.kind.name} that is not this lake's`, {
      remedy: 'Drop it from Glue, or name another database in lake.glue.',
    });
  }
  // A process that was paused must not take the table back. Glue refuses the update if its own entry has changed since it was read.
  if (held.Parameters?.metadata_location === table.metadataLocation) return;
  if ((await latestVersion(table.objects, table.kind)) !== table.version) return;
  const TableInput = inputOf(table, held.Parameters);
  // Glue would otherwise keep every version, up to a quota.
  await client.send(new UpdateTableCommand({ DatabaseName, TableInput, VersionId: held.VersionId, SkipArchive: true }));
}

export async function mirrorToGlue({ s3, lake: { glue } }: Config, table: Table): Promise<void> {
  if (!s3 || !glue) return;
  const client = new GlueClient(awsSettings({ ...s3, region: glue.region ?? s3.region, endpoint: glue.endpoint }));
  try {
    await mirror(client, glue.database, table);
  } catch (cause) {
    if (cause instanceof Failure || isProgrammingError(cause)) throw cause;
    const isDenied =
      cause instanceof Error && /AccessDenied|UnrecognizedClient|InvalidSignature|CredentialsProvider/.test(cause.name);
    const message = `Glue's database ${glue.database} was not updated: ${describe(cause)}`;
    const remedy = isDenied
      ? 'Allow glue:GetTable, CreateTable, UpdateTable and CreateDatabase.'
      : 'Check lake.glue, and that Glue can be reached.';
    throw new Failure(isDenied ? 'credentials' : 'unavailable', message, { remedy, cause });
  } finally {
    client.destroy();
  }
}
