"""Finding the logs inside a folder, an archive or a compressed file. Nothing is unpacked to disk.

`walk` is the interface. It uses:

    formats       tells what a file is, by its content
    folders       lists a folder's files
    tar_members   lists a tar file's members, and `zip_members` a zip file's
    compression   decompresses
    stream        is what each of these reads from and hands on
    omissions     names whatever was left out
"""
