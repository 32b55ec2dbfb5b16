/* Stands for a vendor's liburma: it has no marker of the mock, and nothing else. */
__attribute__((visibility("default"))) int urma_init(void *attr);

int urma_init(void *attr)
{
    return attr != 0;
}
