import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  NoSuchKey,
  PutObjectCommand,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import { describe, Failure, isProgrammingError, type FailureCode } from '../../core/failure.js';
import { asBuffer } from '../../core/thread.js';
import type { Objects, StoredObject } from './objects.js';
import type { S3Options } from './s3-options.js';

const statusOf = (error: unknown): number | undefined =>
  error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined;

export class S3Objects implements Objects {
  private readonly client: S3Client;

  constructor(private readonly options: S3Options) {
    const { endpoint, access_key_id: accessKeyId, secret_access_key: secretAccessKey } = options;
    // The SDK is pinned to a release that supports Node 20; its notice about later ones would break the JSON log.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.client = new S3Client({
      endpoint,
      region: options.region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1'),
      followRegionRedirects: true,
      forcePathStyle: options.force_path_style,
      credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
      requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    });
  }

  async put(key: string, body: Uint8Array): Promise<void> {
    await this.upload(key, body).catch(this.throwFailure);
  }

  create(key: string, body: Uint8Array): Promise<boolean> {
    return this.upload(key, body, '*').then(
      () => true,
      (error: unknown) => (statusOf(error) === 412 ? false : this.throwFailure(error)),
    );
  }

  async get(key: string): Promise<Buffer | undefined> {
    try {
      const { Body } = await this.client.send(new GetObjectCommand(this.address(key)));
      return asBuffer((await Body?.transformToByteArray()) ?? new Uint8Array());
    } catch (error) {
      return error instanceof NoSuchKey ? undefined : this.throwFailure(error);
    }
  }

  async *list(folder: string, after?: string): AsyncIterable<StoredObject> {
    const { bucket: Bucket, prefix } = this.options;
    let ContinuationToken: string | undefined;
    do {
      const command = new ListObjectsV2Command({
        Bucket,
        Prefix: prefix + folder,
        StartAfter: after && prefix + after,
        ContinuationToken,
      });
      const page = await this.client.send(command).catch(this.throwFailure);
      for (const { Key = '', Size = 0 } of page.Contents ?? []) yield { key: Key.slice(prefix.length), bytes: Size };
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async delete(key: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.address(key))).catch(this.throwFailure);
  }

  close(): void {
    this.client.destroy();
  }

  private address(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.options.bucket, Key: this.options.prefix + key };
  }

  private upload(key: string, Body: Uint8Array, IfNoneMatch?: string): Promise<unknown> {
    const { kms_key_id: SSEKMSKeyId, server_side_encryption: ServerSideEncryption = SSEKMSKeyId ? 'aws:kms' : undefined } =
      this.options;
    return this.client.send(new PutObjectCommand({ ...this.address(key), Body, IfNoneMatch, ServerSideEncryption, SSEKMSKeyId }));
  }

  private readonly throwFailure = (cause: unknown): never => {
    // An error with a `$response` arose while the SDK read the store's response, so the store is at fault.
    if (isProgrammingError(cause) && !('$response' in cause)) throw cause;
    const message = `S3 bucket ${this.options.bucket}: ${describe(cause)}`;
    const failure = (code: FailureCode, remedy: string): Failure => new Failure(code, message, { remedy, cause });
    const name = cause instanceof Error ? cause.name : '';
    if (name === 'NoSuchBucket') throw failure('not_found', 'Create the bucket, or correct s3.bucket.');
    // The SDK learns the store's time from this refusal, so a retry succeeds.
    if (name === 'RequestTimeTooSkewed') throw failure('unavailable', "Set this host's clock.");
    if (name === 'CredentialsProviderError' || statusOf(cause) === 403)
      throw failure('credentials', 'Give AWS credentials that may list the bucket, and get, put and delete its objects.');
    throw failure('unavailable', 'Check s3.endpoint and s3.region, and that the store is up.');
  };
}
