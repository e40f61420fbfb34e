import { createHash } from 'node:crypto';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  NoSuchKey,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { asBuffer } from '../../core/thread.js';
import type { Objects, StoredObject } from './objects.js';
import { statusOf, translateS3Error } from './s3-failure.js';
import type { S3Options } from './s3-options.js';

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
      // Many stores refuse the SDK's default checksum headers. Uploads carry Content-MD5 instead, which all of them check.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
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
    await this.client.send(new DeleteObjectCommand(this.address(key))).catch((error: unknown) => {
      // AWS deletes a missing object without complaint, but some stores report it.
      if (!(error instanceof Error && error.name === 'NoSuchKey')) this.throwFailure(error);
    });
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
    const ContentMD5 = createHash('md5').update(Body).digest('base64');
    return this.client.send(
      new PutObjectCommand({ ...this.address(key), Body, ContentMD5, IfNoneMatch, ServerSideEncryption, SSEKMSKeyId }),
    );
  }

  private readonly throwFailure = (cause: unknown): never => {
    throw translateS3Error(cause, this.options.bucket);
  };
}
