/* One scenario on NVIDIA's headers. A Rust test makes the same calls through the safe API. */
#include <nvtx3/nvToolsExtPayload.h>

static nvtxEventAttributes_t registered(nvtxDomainHandle_t domain, const char *name) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                 .message.registered = nvtxDomainRegisterStringA(domain, name)};
}

int main(void) {
  nvtxEventAttributes_t event = registered(NULL, "outer");
  nvtxRangePushEx(&event);

  nvtxDomainHandle_t io = nvtxDomainCreateA("io");
  nvtxDomainNameCategoryA(io, 2, "décode");
  event = registered(io, "read");
  event.category = 2;
  event.colorType = NVTX_COLOR_ARGB;
  event.color = 0xFF008080;
  event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  event.payload.llValue = -5;
  nvtxRangeId_t read = nvtxDomainRangeStartEx(io, &event);

  event = (nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                  .message.ascii = "inner ü"};
  nvtxRangePushEx(&event);

  struct { uint32_t rows, padding; double loss; } batch = {512, 0, 0.25};
  nvtxPayloadSchemaEntry_t entries[] = {{.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT32, .name = "rows"},
                                        {.type = NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, .name = "loss", .offset = 8}};
  nvtxPayloadSchemaAttr_t schema = {
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE,
      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = 2, .payloadStaticSize = sizeof batch};
  event = registered(io, "batch");
  nvtxPayloadMark(io, &event, nvtxPayloadSchemaRegister(io, &schema), &batch, sizeof batch);

  nvtxRangePop();
  nvtxDomainRangeEnd(io, read);
  nvtxMarkW(L"wide 😀");
  nvtxDomainDestroy(NULL);
  nvtxRangePop();
}
